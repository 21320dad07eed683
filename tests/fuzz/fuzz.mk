# libFuzzer targets for the parsers, under AddressSanitizer and UBSan. They need clang and Linux.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_OPTIMIZE ?= -O1
FUZZ_FOLDER := $(BUILD)/fuzz
FUZZ_OBJECT_FOLDER := $(BUILD)/obj/fuzz$(FUZZ_OPTIMIZE)

# Clang's check of pointers objects to NULL + 0, which is how a loop over an empty array ends. Before version 15
# it does not say that AddressSanitizer is on.
FUZZ_FLAGS := $(FUZZ_OPTIMIZE) -gline-tables-only -pthread -fsanitize=fuzzer,address,undefined \
	-fno-sanitize=pointer-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer -Wno-pass-failed -D__SANITIZE_ADDRESS__
FUZZ_SOURCES := $(wildcard $(patsubst %,src/%/*.c,base image coco formats transforms loader)) src/offline/synth.c \
	$(wildcard $(patsubst %,src/model/%/*.c,graph ops ops/* parts families families/*)) \
	$(patsubst %,src/model/%.c,weights/metadata $(addprefix config/,config model_settings optimizer_config schedule_config section test_settings tree_builder)) tests/fuzz/support.c

$(FUZZ_OBJECT_FOLDER)/%.o: %.c tests/fuzz/fuzz.mk | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC) $(FUZZ_CC) $(LANGUAGE) $(FUZZ_FLAGS) -MMD -MP -c $< -o $@

$(FUZZ_OBJECT_FOLDER)/parsers.a: $(FUZZ_SOURCES:%.c=$(FUZZ_OBJECT_FOLDER)/%.o)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(FUZZ_FOLDER)/%$(FUZZ_OPTIMIZE): $(FUZZ_OBJECT_FOLDER)/tests/fuzz/fuzz_%.o $(FUZZ_OBJECT_FOLDER)/parsers.a
	@mkdir -p $(@D)
	$(call say,LD) $(FUZZ_CC) $(FUZZ_FLAGS) $^ $(LIBS) -o $@

.PHONY: fuzz test-fuzz $(FUZZ_TARGETS:%=fuzz-%)

FUZZ_LENGTH ?= --seconds $(FUZZ_SECONDS)
fuzz: $(FUZZ_TARGETS:%=fuzz-%)
$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(FUZZ_FOLDER)/%$(FUZZ_OPTIMIZE)
	@$(PYTHON) -B tests/fuzz/run.py $* $< $(FUZZ_LENGTH)

# Not optimised, since the build would take longer than the run.
test-fuzz: | $(AFTER_DEPS)
	@$(MAKE) fuzz FUZZ_OPTIMIZE=-O0 FUZZ_LENGTH=--quick
