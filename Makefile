# "make && make install" is the ordinary PGXS build.  The other goals are in test/Makefile.
top := $(dir $(firstword $(MAKEFILE_LIST)))
EXTENSION = kproducer
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(top)kproducer.control)
# Each name for pkg-config, with the Debian package that has it.
PACKAGES = libcares:libc-ares-dev openssl:libssl-dev libcurl:libcurl4-openssl-dev zlib:zlib1g-dev \
	liblz4:liblz4-dev libzstd:libzstd-dev krb5:libkrb5-dev krb5-gssapi:libkrb5-dev
LIBRARIES = $(foreach package,$(PACKAGES),$(firstword $(subst :, ,$(package))))
PG_CONFIG ?= pg_config
DEVELOPER_GOALS = demo test test-regress test-unit test-integration chaos soak fuzz sim stage stage-release bench lint \
	format deb dist broker clean-build

ifneq ($(filter $(DEVELOPER_GOALS),$(MAKECMDGOALS)),)

export EXTVERSION LIBRARIES PG_CONFIG
.NOTPARALLEL:
.PHONY: $(DEVELOPER_GOALS)
$(DEVELOPER_GOALS):
	@$(top)test/setup.sh $@
	@$(MAKE) --no-print-directory -C $(top)test $@

else

ifeq ($(shell command -v $(PG_CONFIG)),)
$(error $(PG_CONFIG) was not found: install postgresql-server-dev-all, or set PG_CONFIG)
endif
PG_MAJOR := $(shell $(PG_CONFIG) --version | grep -oE '[0-9]+' | head -1)
ifeq ($(shell test $(PG_MAJOR) -ge 15 && echo new),)
$(error kproducer needs PostgreSQL 15 or later, and $(PG_CONFIG) is $(PG_MAJOR): set PG_CONFIG)
endif

# Upstream snappy has no file for pkg-config, and libpq must be the one that goes with the server.
lacking = $(shell $(CC) $(CPPFLAGS) $(shell $(PG_CONFIG) --cppflags) -I$(shell $(PG_CONFIG) --includedir) \
	-fsyntax-only -include $(1) -xc /dev/null 2>/dev/null || echo $(2))
MISSING := $(strip \
	$(if $(wildcard $(shell $(PG_CONFIG) --includedir-server)/postgres.h),,postgresql-server-dev-$(PG_MAJOR)) \
	$(if $(shell command -v pkg-config),,pkg-config) \
	$(shell for p in $(PACKAGES); do pkg-config --exists $${p%:*} 2>/dev/null || echo $${p#*:}; done) \
	$(call lacking,snappy-c.h,libsnappy-dev) $(call lacking,libpq-fe.h,libpq-dev))
ifneq ($(and $(MISSING),$(filter-out clean uninstall,$(or $(MAKECMDGOALS),all))),)
$(error Some development files are missing.  On Debian or Ubuntu: sudo apt-get install $(MISSING))
endif

MODULE_big = kproducer
OBJS = $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(top)src/*.c $(top)src/*/*.c $(top)src/*/*/*.c)))
DATA = $(patsubst $(top)%,%,$(wildcard $(top)sql/kproducer--*--*.sql))
SCRIPTS = packaging/kproducer-gateway
DATA_built = sql/kproducer--$(EXTVERSION).sql
EXTRA_CLEAN = $(OBJS:.o=.d) results regression.diffs regression.out
PG_CPPFLAGS := -I$(top)src -DKPRODUCER_VERSION='"$(EXTVERSION)"' $(EXTRA_CPPFLAGS) \
	$(shell pkg-config --silence-errors --cflags $(LIBRARIES)) -I$(shell $(PG_CONFIG) --includedir)
# A small transaction runs our code cold, so it pays for every page of it that a call touches.
PG_CFLAGS = -Wno-declaration-after-statement -fno-semantic-interposition -fno-plt -flto=auto -MMD -MP
SHLIB_LINK := -Wl,--version-script=$(top)src/exports.map \
	$(shell pkg-config --silence-errors --libs $(LIBRARIES)) -lsnappy -lpq

# Nothing here gains from being inlined by the JIT.
override with_llvm = no
# PGXS would keep one dependency file for sources of the same name in different folders.
override autodepend =

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
-include $(OBJS:.o=.d)

# Outside the checkout, take only sources from it, never what an earlier build left there.
VPATH =
vpath %.c $(top)
vpath %.control $(top)
vpath packaging/% $(top)
vpath sql/kproducer--%--$(EXTVERSION).sql $(top)

$(OBJS): $(top)kproducer.control | folders
$(shlib): $(top)src/exports.map
$(DATA_built): $(sort $(wildcard $(top)sql/install/*.sql)) $(top)sql/install | folders
	cat $(filter %.sql,$^) > $@

# The SQL edition is no extension script, so it gets a folder of its own.
install: install-sql-edition
install-sql-edition:
	$(MKDIR_P) '$(DESTDIR)$(datadir)/kproducer'
	$(INSTALL_DATA) $(top)sql/portable/kproducer.sql '$(DESTDIR)$(datadir)/kproducer/'
uninstall: uninstall-sql-edition
uninstall-sql-edition:
	rm -rf '$(DESTDIR)$(datadir)/kproducer'

# Against an installed server that preloads the library.  Each file expects an empty database.
installcheck: regress-each
regress-each:
	set -e; for test in $(basename $(notdir $(wildcard $(top)expected/*.out))); do \
		$(pg_regress_installcheck) $$test; done

.PHONY: folders regress-each install-sql-edition uninstall-sql-edition
folders:
	@mkdir -p sql $(sort $(dir $(OBJS)))

endif
