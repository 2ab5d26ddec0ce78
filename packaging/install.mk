# Installing, and the source and Debian packages.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
# logrotate and mount(8) look only in /etc and /sbin. Any other prefix holds all that is installed.
SYSTEM_WIDE := $(filter /usr /usr/local,$(PREFIX))
SYSCONFDIR ?= $(if $(SYSTEM_WIDE),,$(PREFIX))/etc
SBINDIR ?= $(if $(SYSTEM_WIDE),/usr,$(PREFIX))/sbin
ZSHDIR ?= $(DATADIR)/zsh/site-functions
DOCDIR ?= $(DATADIR)/doc/leasefs

# Each word is SOURCE:DESTINATION.
into = $(foreach file,$(wildcard $(1)),$(file):$(2)/$(notdir $(file)))
INSTALL_FILES = $(foreach program,leasefs leasefs-notify leasefs-runtime,$(BUILD)/$(program):$(BINDIR)/$(program)) \
	packaging/leasefs-setup.in:$(BINDIR)/leasefs-setup \
	$(patsubst %.in,%,$(call into,packaging/snippets/*,$(DATADIR)/leasefs)) \
	packaging/mount.fuse.leasefs.in:$(SBINDIR)/mount.fuse.leasefs \
	$(patsubst %.in,%,$(call into,packaging/systemd/*,$(UNITDIR))) \
	packaging/sysusers.conf:$(PREFIX)/lib/sysusers.d/leasefs.conf \
	$(foreach section,1 5 8,$(call into,docs/*.$(section),$(DATADIR)/man/man$(section))) \
	$(call into,README.md docs/*.md packaging/alerts.yml,$(DOCDIR)) \
	$(foreach file,$(shell find docs/examples -type f),$(file):$(DOCDIR)/$(file:docs/%=%)) \
	$(foreach file,$(wildcard packaging/completions/*.bash), \
		$(file):$(DATADIR)/bash-completion/completions/$(basename $(notdir $(file)))) \
	$(call into,packaging/completions/_*,$(ZSHDIR))
# The operator's to edit: never overwritten, and uninstalled only if unchanged.
INSTALL_SETTINGS = packaging/leasefs.hcl:$(SYSCONFDIR)/leasefs/leasefs.hcl \
	packaging/logrotate.in:$(SYSCONFDIR)/logrotate.d/leasefs

# $(call for_each,PAIRS,COMMAND): COMMAND sees $$from and $$to.
for_each = set -e; for pair in $(1); do from=$${pair%%:*} to="$(DESTDIR)$${pair\#*:}"; $(2); done
contents = case $$from in \
	*.in) sed $(foreach name,BINDIR DATADIR SYSCONFDIR,-e 's|@$(name)@|$($(name))|g') $$from ;; \
	README.md) sed 's|](docs/|](|g' $$from ;; \
	*) cat $$from ;; esac
put = $(contents) | install -Dm $$(test -x $$from && echo 755 || echo 644) /dev/stdin "$$to"

.PHONY: install uninstall dist deb

install: all ## Install under PREFIX (/usr/local), below DESTDIR if that is set
	@$(call for_each,$(INSTALL_FILES),$(put))
	@$(call for_each,$(INSTALL_SETTINGS),test -e "$$to" || $(put))
	@echo "Installed in $(DESTDIR)$(PREFIX). A running daemon moves to it with: leasefs upgrade"
	@test -n "$(DESTDIR)" || getent passwd leasefs >/dev/null || \
		echo "A daemon that root starts wants a user for its worker: useradd --system --user-group leasefs"

uninstall: ## Remove what install put there; edited settings and the state stay
	@$(call for_each,$(INSTALL_FILES),rm -f "$$to")
	@$(call for_each,$(INSTALL_SETTINGS),if $(contents) | cmp -s - "$$to"; then rm "$$to"; fi)
	@for dir in "$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(DATADIR)/leasefs" "$(DESTDIR)$(SYSCONFDIR)/leasefs"; do \
		test ! -d "$$dir" || find "$$dir" -type d -empty -delete; done

DIST := $(BUILD)/leasefs-$(VERSION).tar.gz
DIST_FILES := $(shell find $(wildcard backend fs mount tests packaging docs Makefile README.md LICENSE \
	.ci .clang-format .clang-tidy .gitignore .shellcheckrc) -type f)
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)

dist: $(DIST) ## Make the source archive

$(DIST): $(DIST_FILES)
	@mkdir -p $(@D)
	@echo "  TAR  $@"
	@tar -czf $@ --owner=0 --group=0 --numeric-owner --mode=go=u,go-w --mtime=@$(SOURCE_DATE_EPOCH) \
		--transform='s|^|leasefs-$(VERSION)/|' $(sort $^)

deb: ## Make the Debian package
	@tests/setup deb
	@$(MAKE) --no-print-directory $(BUILD)/deb/built

$(BUILD)/deb/built: $(DIST)
	@packaging/build-deb $< $(VERSION) $(SOURCE_DATE_EPOCH) $(@D)
	@touch $@

test-programs e2e e2e-package: $(BUILD)/deb/built
e2e-install: $(DIST)
