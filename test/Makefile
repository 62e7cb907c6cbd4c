# Tests, the demo and benchmarks.  Run these goals from the top folder, which first installs what
# they need.  Everything is built outside the checkout, where the server's user can read it.
top := $(abspath ..)
SCRATCH := $(or $(TMPDIR),/tmp)/kproducer-$(shell id -u)
BUILD := $(SCRATCH)/$(notdir $(top))-$(shell echo $(top) | cksum | cut -d' ' -f1)
VENV := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kproducer/venv/bin
JOBS ?= $(shell nproc)
TEST ?=
SEEDS ?= 500
FUZZ_SECONDS ?= 3

ifneq ($(shell umask 022; mkdir -p $(BUILD) && test -O $(SCRATCH) && echo mine),mine)
$(error $(SCRATCH) belongs to another user: set TMPDIR to a different folder)
endif

ifdef PG
PG_CONFIG := $(or $(shell ./support/find-postgres.sh $(PG) $(BUILD)),$(error no PostgreSQL $(PG)))
endif
SERVER := $(BUILD)/pg-$(shell $(PG_CONFIG) --version | cut -d' ' -f2)
# Where the private copy of PostgreSQL goes, unless the one in use is private already.
ROOT = $(if $(filter $(BUILD)/%,$(PG_CONFIG)),,$(SERVER)/$(FLAVOR)/install)

export PYTHONPATH := $(top)/test
export PYTHONPYCACHEPREFIX := $(BUILD)/pycache
export HYPOTHESIS_STORAGE_DIRECTORY := $(BUILD)/hypothesis
export RUFF_NO_CACHE := true
export UBSAN_OPTIONS := print_stacktrace=1
export KPRODUCER_BINDIR = $(ROOT)$(shell $(PG_CONFIG) --bindir)
export KPRODUCER_SERVER_BUILD := $(SERVER)
submake = $(MAKE) --no-print-directory -s -j$(JOBS)

.PHONY: test test-unit test-regress test-integration chaos soak sim fuzz stage stage-release demo bench lint \
	format dist deb broker clean-build
test: test-unit sim fuzz test-regress test-integration

# The extension in a private copy of PostgreSQL.  The testing flavor has crash points and lower limits.
FLAVOR = testing
# conda-forge's PostgreSQL was built by a newer compiler than the system may have.
SERVER_CFLAGS = $(filter-out -Wmissing-variable-declarations,$(shell $(PG_CONFIG) --cflags)) -Werror
demo bench stage-release: FLAVOR = release
stage: FLAGS = -DKPRODUCER_TESTING
stage stage-release:
	@umask 022; mkdir -p $(SERVER)/$(FLAVOR) $(if $(ROOT),&& ./support/copy-postgres.sh $(ROOT))
	@umask 022; flock $(SERVER)/$(FLAVOR) $(submake) -C $(SERVER)/$(FLAVOR) -f $(top)/Makefile install \
		DESTDIR=$(ROOT) EXTRA_CPPFLAGS='$(FLAGS)' CC='$(CC)' CFLAGS='$(SERVER_CFLAGS)'
	@$(if $(filter stage,$(MAKECMDGOALS)),echo $(KPRODUCER_BINDIR))

test-regress: stage
	@$(VENV)/python -m harness.regress $(if $(ACCEPT),--accept) $(TEST)

test-integration: stage
	@$(VENV)/python -m pytest $(if $(TEST),$(addprefix integration/test_,$(TEST:=.py)),integration) \
		$(if $(K),-k '$(K)') $(if $(TEST)$(K),,-n $(JOBS)) $(PYTEST_ARGS)

chaos: stage
	@$(VENV)/python -m pytest $(if $(TEST),integration/test_$(TEST).py,$(wildcard integration/test_chaos*.py)) \
		--soak -s $(PYTEST_ARGS)

soak: stage
	@$(VENV)/python -m pytest integration --soak -m soak -s $(PYTEST_ARGS)

demo: stage-release
	@$(VENV)/python -m harness.demo $(if $(KAFKA),--kafka '$(KAFKA)')

bench: stage-release
	@$(VENV)/python -m bench --output $(BUILD)/bench $(BENCH_ARGS) $(TEST)

broker:
	@$(VENV)/python -m harness.broker

dist deb:
	@./support/package.sh $@ $(or $(OUTPUT),$(top))

# Programs made from the sources that need no server, under ASan and UBSan.  A small ring of acks wraps.
PORTABLE := $(shell cd $(top) && find src/base src/kafka src/format src/publisher -name '*.c')
# Parsers from higher layers that need no server either, so that they can be fuzzed.
PARSERS := src/settings/import/jaas.c src/settings/import/properties.c
SUPPORT := $(patsubst %,test/%,$(filter-out %_test.c %_fuzz.c,$(wildcard support/*.c unit/*.c fuzz/*.c)))
INCLUDES := -I$(top)/src -I$(top)/test -D_GNU_SOURCE -DKPRODUCER_VERSION='"$(EXTVERSION)"' \
	-DKPRODUCER_TESTING $(shell pkg-config --cflags $(LIBRARIES))
SANITIZED = clang -g -O1 -Wall -Werror -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -DMAX_PENDING_ACKS=64 $(INCLUDES)
LIBS := $(shell pkg-config --libs $(LIBRARIES)) -lsnappy -lm
chosen = $(if $(TEST),$(TEST:=_$(2)),$(basename $(notdir $(wildcard $(1)/*_$(2).c))))
UNIT_TESTS := $(addprefix $(BUILD)/unit/,$(call chosen,unit,test))
FUZZERS := $(addprefix $(BUILD)/fuzz/,$(call chosen,fuzz,fuzz))

.SECONDARY:
$(BUILD)/unit/%.o: $(top)/%.c
	@mkdir -p $(@D)
	$(SANITIZED) -MMD -MP -c $< -o $@
$(BUILD)/fuzz/%.o: $(top)/%.c
	@mkdir -p $(@D)
	$(SANITIZED) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@
$(BUILD)/%/portable.a: $(addprefix $(BUILD)/%/,$(PORTABLE:.c=.o) $(SUPPORT:.c=.o))
	rm -f $@ && ar qcs $@ $^
$(BUILD)/fuzz/portable.a: $(addprefix $(BUILD)/fuzz/,$(PARSERS:.c=.o))
$(BUILD)/unit/%_test: $(BUILD)/unit/test/unit/%_test.o $(BUILD)/unit/portable.a
	$(SANITIZED) $^ $(LIBS) -lcmocka -o $@
$(BUILD)/fuzz/%_fuzz: $(BUILD)/fuzz/test/fuzz/%_fuzz.o $(BUILD)/fuzz/portable.a
	$(SANITIZED) -fsanitize=fuzzer $^ $(LIBS) -o $@
$(BUILD)/unit/sim: $(patsubst %.c,$(BUILD)/unit/test/%.o,$(wildcard sim/*.c)) $(BUILD)/unit/portable.a
	$(SANITIZED) $^ $(LIBS) -o $@
-include $(shell find $(BUILD)/unit $(BUILD)/fuzz -name '*.d' 2>/dev/null)

test-unit:
	@$(submake) $(BUILD)/unit/portable.a $(UNIT_TESTS)
	@set -e; for test in $(UNIT_TESTS); do $$test; done

sim:
ifneq ($(wildcard sim/*.c),)
	@$(submake) $(BUILD)/unit/sim
	@$(BUILD)/unit/sim $(SEEDS) $(FIRST_SEED)
endif

# What a fuzzer learns stays in the build folder; fuzz/NAME_fuzz.seeds/, if any, gives it a start.
fuzz:
	@$(submake) $(BUILD)/fuzz/portable.a $(FUZZERS)
	@for fuzzer in $(FUZZERS); do \
		mkdir -p $$fuzzer.corpus; \
		$$fuzzer -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=$$fuzzer. $$fuzzer.corpus \
			$$(ls -d fuzz/$${fuzzer##*/}.seeds 2>/dev/null) >$$fuzzer.log 2>&1 || \
			{ tail -60 $$fuzzer.log; exit 1; }; \
		echo "$${fuzzer##*/}: $$(tail -1 $$fuzzer.log)"; \
	done

# FILES, relative to the top folder, narrows these two.
FILES ?= src test
C_FILES = $(shell cd $(top) && find $(FILES) -name '*.[ch]')
ruff = find $(FILES) -name '*.py' | xargs -r $(VENV)/ruff $(1) -q
TIDY = $(addprefix tidy/,$(filter-out test/bench/%,$(filter %.c,$(C_FILES))))

format:
	@cd $(top) && echo $(C_FILES) | xargs -r clang-format -i
	@cd $(top) && $(call ruff,check --fix-only) && $(call ruff,format)

lint:
	@cd $(top) && $(VENV)/python test/support/check_layers.py src $(FILES)
	@cd $(top) && echo $(C_FILES) | xargs -r clang-format --dry-run --Werror
	@cd $(top) && $(call ruff,check) && $(call ruff,format --diff)
	@$(if $(TIDY),$(submake) -k $(TIDY))

tidy/%:
	@cd $(top) && out=$$(clang-tidy --quiet $* -- -Wall $(INCLUDES) \
		-isystem $(shell $(PG_CONFIG) --includedir-server) -isystem $(shell $(PG_CONFIG) --includedir) \
		 2>&1) || { echo "$$out"; exit 1; }

clean-build:
	rm -rf $(BUILD)
