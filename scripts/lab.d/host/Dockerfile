# A test host. Each script in publish/ populates /srv/NAME, which is served as NAME.lab.test.
ARG PARENT
FROM ${PARENT}
# One COPY and one RUN, because each commit of this large image takes several seconds.
COPY . /lab
RUN git config --system user.name Lab \
  && git config --system user.email lab@lab.test \
  && git config --system init.defaultBranch main \
  && for script in /lab/publish/*.sh; do \
    site_directory="/srv/$(basename "$script" .sh)" && mkdir "$site_directory" && cd "$(mktemp -d)" \
      && bash -euo pipefail "$script" "$site_directory" || exit; \
  done \
  && mkdir /lab/secrets && cd /lab/secrets && bash -euo pipefail ../secrets.sh
STOPSIGNAL SIGKILL
CMD ["node", "/lab/server/main.mjs"]
