-- psql runs this once, when PostgreSQL initializes its volume. Neither role can connect to the other's databases.
\getenv berth_password BERTH_DATABASE_PASSWORD
\getenv temporal_password TEMPORAL_DATABASE_PASSWORD

CREATE ROLE berth LOGIN PASSWORD :'berth_password';
CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';

CREATE DATABASE berth OWNER berth;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;

REVOKE ALL ON DATABASE berth, temporal, temporal_visibility FROM PUBLIC;
