# Creates a SQLite database and loads it from a CSV file.
title: seed a database
config:
  env:
    DATABASE_PATH: /workspace/shop.db
  setup_commands:
    - name: create the tables
      command: sqlite3 -bail "$DATABASE_PATH" < seed/schema.sql
    # Rows must not be loaded twice. A step that is not marked idempotent starts at most once, even after a crash.
    - name: load the products
      command: sqlite3 -bail "$DATABASE_PATH" ".import --csv --skip 1 seed/products.csv products"
resources:
  - type: file
    source: seed # each file in the directory is mounted
    mount_path: /workspace/seed
