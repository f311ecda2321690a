# For an agent that runs small scripts on the base runtime: no installs, no network, no deletions.
# Create it with `berth env apply`, and start sessions with `berth up --env executor`.
name: executor
config:
  # Not root, so that no package manager can write to the system.
  user: "1000:1000"
  setup_networking: { type: none }
  networking: { type: none }
  limits: { cpus: 1, memory: 1GiB, pids: 256 }
  # The policy only catches mistakes. The user, the network policy and the limits above are the security boundary.
  command_policy:
    allow:
      [
        python3,
        node,
        sh,
        bash,
        awk,
        basename,
        cat,
        chmod,
        cp,
        cut,
        date,
        diff,
        dirname,
        echo,
        find,
        grep,
        head,
        ls,
        mkdir,
        mv,
        printf,
        pwd,
        read,
        sed,
        seq,
        sleep,
        sort,
        sqlite3,
        stat,
        tail,
        tar,
        tee,
        touch,
        tr,
        uniq,
        wc,
        xargs,
      ]
    deny:
      [rm, rmdir, unlink, find -delete, sudo, su, env, printenv, python3 -m pip, python3 -m ensurepip, /proc/*/environ]
