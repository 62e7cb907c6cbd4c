top := $(dir $(firstword $(MAKEFILE_LIST)))
EXTENSION = kproducer
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(top)kproducer.control)
LIBRARIES = libcares openssl libcurl zlib liblz4 libzstd

MODULE_big = kproducer
OBJS = $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(top)src/*.c $(top)src/*/*.c $(top)src/*/*/*.c)))
DATA_built = sql/kproducer--$(EXTVERSION).sql
PG_CPPFLAGS = -I$(top)src -DKPRODUCER_VERSION='"$(EXTVERSION)"' $(shell pkg-config --cflags $(LIBRARIES))
PG_CFLAGS = -Wno-declaration-after-statement
SHLIB_LINK = $(shell pkg-config --libs $(LIBRARIES)) -lsnappy

# Nothing here gains from being inlined by the JIT.
override with_llvm = no
override autodepend = yes

PG_CONFIG ?= pg_config
include $(shell $(PG_CONFIG) --pgxs)

$(DATA_built): $(sort $(wildcard $(top)sql/install/*.sql))
	cat $^ > $@
