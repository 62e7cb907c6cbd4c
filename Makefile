# "make && make install" is the ordinary PGXS build.  The other goals are in test/Makefile.
top := $(dir $(firstword $(MAKEFILE_LIST)))
EXTENSION = kproducer
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(top)kproducer.control)
LIBRARIES = libcares openssl libcurl zlib liblz4 libzstd
PG_CONFIG ?= pg_config
DEVELOPER_GOALS = demo test test-regress test-unit test-integration fuzz sim stage bench lint \
	format deb dist clean-build

ifneq ($(filter $(DEVELOPER_GOALS),$(MAKECMDGOALS)),)

export EXTVERSION LIBRARIES PG_CONFIG
.NOTPARALLEL:
.PHONY: $(DEVELOPER_GOALS)
$(DEVELOPER_GOALS):
	@$(top)test/setup.sh $@
	@$(MAKE) --no-print-directory -C $(top)test $@

else

MODULE_big = kproducer
OBJS = $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(top)src/*.c $(top)src/*/*.c $(top)src/*/*/*.c)))
DATA = $(patsubst $(top)%,%,$(wildcard $(top)sql/kproducer--*--*.sql))
DATA_built = sql/kproducer--$(EXTVERSION).sql
EXTRA_CLEAN = $(OBJS:.o=.d)
PG_CPPFLAGS := -I$(top)src -DKPRODUCER_VERSION='"$(EXTVERSION)"' $(EXTRA_CPPFLAGS) \
	$(shell pkg-config --silence-errors --cflags $(LIBRARIES))
PG_CFLAGS = -Wno-declaration-after-statement -MMD -MP
SHLIB_LINK := $(shell pkg-config --silence-errors --libs $(LIBRARIES)) -lsnappy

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

$(OBJS): $(top)kproducer.control | folders
$(DATA_built): $(sort $(wildcard $(top)sql/install/*.sql)) $(top)sql/install | folders
	cat $(filter %.sql,$^) > $@

.PHONY: folders
folders:
	@mkdir -p sql $(sort $(dir $(OBJS)))

endif
