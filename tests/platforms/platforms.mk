# The tests on other systems; see docs/platforms.md. They fetch much and take long, so `make test`
# leaves them out. FILES names other end-to-end files.

.PHONY: debian-13-check kernel-check

CACHE = $(shell tests/setup --cache)

debian-13-check: FILES ?= install package nomad-job privilege renderer vault-tls
kernel-check: FILES ?= crashes sandbox-lifetime sandbox-trust privilege hostile-worker

debian-13-check: dist ## Build, install and run the main job on Debian 13, from debootstrap
	@tests/setup platforms
	@$(WITH_SERVERS) PLAIN=1 tests/platforms/debian-13 "$(CACHE)/debian-13" $(DIST) \
		--keep-going --output-sync CI=true WERROR=-Werror $(FILES:%=e2e-%)

kernel-check: ## Run the tests of crashes, sandboxes and confinement on Debian 12's kernel, under QEMU
	@tests/setup platforms
	@$(MAKE) $(PARALLEL) -s all $(E2E_TOOLS)
	@PATH="$(CACHE)/jq/bin:$$PATH"; $(WITH_SERVERS) PLAIN=1 CI=true JOBS=1 FILE_TIMEOUT=3600 \
		tests/platforms/kernel "$(CACHE)/debian-12-kernel" tests/e2e/run $(BUILD) $(FILES:%=tests/e2e/%.bats)
