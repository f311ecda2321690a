version: 0.1
storage: { filesystem: { rootdirectory: /var/lib/registry } }
http: { addr: "10.99.0.1:5000" }
auth: { htpasswd: { realm: trial, path: /var/lib/htpasswd } }
