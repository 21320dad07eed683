# make           the libraries and the tools, in build/
# make deps      installs the system packages that are missing
# make demo      a tour on a synthetic crowded set, in build/demo/; it fails if its model is poor, and takes SEED=N
# make test      all tests; SANITIZE=address,undefined or SANITIZE=thread runs them under a sanitizer
# make test-cuda-host   the CUDA back end on a host stand-in; `make gpu-bundle` packs a check for a real GPU
# make test-arm         the loader and its NEON kernels under qemu; it installs what it needs, on Debian
# make test-packages    installs the wheel and the source archive with pip, also on the oldest and the newest Python
# make test-released    builds each released commit, and checks that its files and programs still work
# make fuzz      fuzzes each parser for FUZZ_SECONDS; `make test-fuzz` is a short seeded run
# make lint      formatting, static analysis and the order of layers; `make format` applies the formatting
# make reference   writes docs/config-keys.md from the declarations of the keys
# make bench     speed and memory beside MMDetection and other peers; ONLY='NAME...' picks some
# make wheel     a wheel that holds the tools and all their libraries, in dist/; `make sdist` packs the source there
# make install   honours PREFIX and DESTDIR

VERSION := $(shell sed -n 's/^.define CP_VERSION "\(.*\)"/\1/p' include/cocoprep.h)
ABI := 0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
DIST ?= dist
PYTHON ?= python3
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
MAKEFLAGS += -j$(shell getconf _NPROCESSORS_ONLN) --no-print-directory

# Looked up at first use, which is after `make deps` has run.
# A build that lacks an optional package, or is given WITHOUT='PACKAGE...', refuses its formats by name.
# Without libdeflate, it is only slower.
OPTIONAL := libtiff-4:TIFF libwebp:WEBP stb:STB yaml-0.1:YAML expat:EXPAT libdeflate:LIBDEFLATE
# Before 4.5, libtiff has only error handlers that the whole process shares.
VERSION_OF_libtiff-4 := >= 4.5
package_of = $(firstword $(subst :, ,$(1)))
if_found = $(if $(filter $(call package_of,$(1)),$(WITHOUT)),,$(shell $(PKG_CONFIG) --exists '$(call package_of,$(1)) $(VERSION_OF_$(call package_of,$(1)))' && echo $(1)))
FOUND = $(eval FOUND := $(foreach entry,$(OPTIONAL),$(call if_found,$(entry))))$(FOUND)
PACKAGES = libjpeg libpng zlib libcjson $(foreach entry,$(FOUND),$(call package_of,$(entry)))
PACKAGE_MACROS = $(foreach entry,$(FOUND),-DCP_HAVE_$(lastword $(subst :, ,$(entry))))
PACKAGE_CFLAGS = $(eval PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES))))$(PACKAGE_CFLAGS)
PACKAGE_LIBS = $(or $(shell $(PKG_CONFIG) --libs $(PACKAGES)),$(error a library is missing; run `make deps`))

# Contraction into fused multiply-adds would change masks and pixels from one processor to the next.
LANGUAGE = -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd -Iinclude -Isrc -Itools $(PACKAGE_CFLAGS) $(PACKAGE_MACROS)
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -pthread -fPIC -fvisibility=hidden -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(SANITIZERS) -pthread $(CFLAGS) $(LDFLAGS)
LIBS = $(PACKAGE_LIBS) -lm
say = $(if $(V),,@echo '$(1) $@';)

# In `make deps test`, nothing may start before the packages are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

# cocodet needs OpenMP. Without it, the rest is still built.
DET_LIBS := -ldl -fopenmp
compiles = $(shell $(CC) $(1) -E -x c /dev/null >/dev/null 2>&1 && echo yes)
HAVE_OPENMP := $(or $(AFTER_DEPS),$(call compiles,-fopenmp -include omp.h))
PRODUCTS := cocoprep $(if $(HAVE_OPENMP),cocodet)

# The CPU's kernels have a twin for each of these instruction sets; see src/model/cpu/twins.h.
ON_X86 := $(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m))
HAVE_BFLOAT16 := $(and $(ON_X86),$(or $(AFTER_DEPS),$(call compiles,-mavx512bf16)))
TWINS := $(if $(ON_X86),avx2 avx512) $(if $(HAVE_BFLOAT16),bfloat16)
FLAGS_OF_avx2 := -mavx2 -mfma -mbmi
FLAGS_OF_avx512 := $(FLAGS_OF_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq
FLAGS_OF_bfloat16 := $(FLAGS_OF_avx512) -mavx512bf16
LANGUAGE += -DCP_HAVE_BFLOAT16=$(if $(HAVE_BFLOAT16),1,0)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))
PREP_OBJECTS := $(call objects,$(addprefix src/,base image coco formats transforms loader offline))
TWIN_SOURCES := $(addprefix src/model/cpu/,backend.c load.c optimizer.c) $(wildcard src/model/cpu/ops/*.c src/model/cpu/ops/*/*.c)
# These have no vector code. Without fused multiply-adds, their costs and losses round as MMDetection's do.
SCALAR_SOURCES := $(addprefix src/model/cpu/,backend.c ops/paste_masks.c ops/proposals.c ops/rtmdet/assigner.c ops/rtmdet_mask.c) \
	$(wildcard $(addprefix src/model/cpu/ops/,*_detect.c *_loss.c *_rois.c))
TWIN_OBJECTS := $(foreach twin,$(TWINS),$(TWIN_SOURCES:%.c=$(BUILD)/obj/%.$(twin).o))
DET_OBJECTS := $(call objects,src/model/* src/model/*/* src/model/*/*/*) $(TWIN_OBJECTS)
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c $(if $(HAVE_OPENMP),tests/model/test_*.c)))
C_FILES = $(shell find include src cuda mpi tools tests examples bench -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')

.PHONY: all list-python wheel sdist deps demo test test-unit test-made-up reference lint format bench install clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

include cuda/cuda.mk mpi/mpi.mk tests/arm/arm.mk tests/cuda/host.mk tests/faults/faults.mk tests/fuzz/fuzz.mk tests/packages/packages.mk tests/released/released.mk bench/gpu/bundle.mk

all: $(foreach name,$(PRODUCTS),$(BUILD)/$(name) $(BUILD)/lib$(name).a $(BUILD)/lib$(name).so) $(CUDA_MODULE) $(MPI_MODULE)
	@$(if $(HAVE_OPENMP),:,echo 'the compiler lacks OpenMP, so cocodet is left out; use GCC, or install libomp-dev for Clang')

# What setup.py builds and packs.
list-python:
	@echo $(PRODUCTS) $(PRODUCTS:%=lib%.so) $(notdir $(CUDA_MODULE) $(MPI_MODULE))

PACKAGING := build/packaging/bin
$(PACKAGING)/auditwheel: | $(AFTER_DEPS)
	$(PYTHON) -m venv build/packaging && $(PACKAGING)/pip install --quiet --disable-pip-version-check auditwheel build patchelf wheel

wheel: all $(PACKAGING)/auditwheel
	@PATH="$(abspath $(PACKAGING)):$$PATH" COCOPREP_BUILD=$(BUILD) python scripts/build_wheel.py $(DIST)

sdist: $(PACKAGING)/auditwheel
	@$(PACKAGING)/python -m build --sdist --outdir $(DIST) . >/dev/null
	@echo wrote $(DIST)/cocoprep-$(VERSION).tar.gz

deps:
	@sh scripts/deps.sh $(if $(filter lint format,$(MAKECMDGOALS)),lint) $(if $(filter fuzz test-fuzz,$(MAKECMDGOALS)),fuzz) \
		$(if $(filter wheel sdist test-packages,$(MAKECMDGOALS)),wheel)

$(BUILD)/obj/%.o: %.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC) $(COMPILE) -c $< -o $@

define twin_rule
$$(BUILD)/obj/%.$(1).o: %.c Makefile | $$(AFTER_DEPS)
	@mkdir -p $$(@D)
	$$(call say,CC) $$(COMPILE) -DCD_FOR_$(1) $$(if $$(filter $$<,$$(SCALAR_SOURCES)),,$$(FLAGS_OF_$(1)) -ffp-contract=fast) -c $$< -o $$@
endef
$(foreach twin,$(TWINS),$(eval $(call twin_rule,$(twin))))
$(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(SCALAR_SOURCES),$(TWIN_SOURCES))): LANGUAGE += -ffp-contract=fast

# Rewritten only when the packages change, so that installing one later rebuilds what uses it.
$(BUILD)/obj/packages: FORCE | $(AFTER_DEPS)
	@mkdir -p $(@D) && echo '$(FOUND)' | cmp -s - $@ || echo '$(FOUND)' > $@
$(call objects,src/base src/image src/formats): $(BUILD)/obj/packages

$(DET_OBJECTS): LANGUAGE += -fopenmp

$(BUILD)/libcocoprep.a: $(PREP_OBJECTS)
$(BUILD)/libcocodet.a: $(DET_OBJECTS)
$(BUILD)/libcocoprep.a $(BUILD)/libcocodet.a:
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/libcocoprep.so.$(VERSION): $(PREP_OBJECTS)
	$(call say,LD) $(LINK) -shared -Wl,-soname,libcocoprep.so.$(ABI) $^ $(LIBS) -o $@

# It uses private parts of libcocoprep, so it carries a hidden copy.
$(BUILD)/libcocodet.so.$(VERSION): $(DET_OBJECTS) $(BUILD)/libcocoprep.a
	$(call say,LD) $(LINK) -shared -Wl,-soname,libcocodet.so.$(ABI),--exclude-libs,ALL $^ $(DET_LIBS) $(LIBS) -o $@

$(BUILD)/%.so: $(BUILD)/%.so.$(VERSION)
	@ln -sf $(<F) $@.$(ABI) && ln -sf $(<F) $@

$(BUILD)/cocoprep: $(call objects,tools/cocoprep tools/common) $(BUILD)/libcocoprep.a
	$(call say,LD) $(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(addprefix $(BUILD)/obj/tests/unit/,support.o objects.o) $(BUILD)/libcocoprep.a
	@mkdir -p $(@D)
	$(call say,LD) $(LINK) $^ $(LIBS) $(shell $(PKG_CONFIG) --libs cmocka) -o $@

$(BUILD)/cocodet: $(call objects,tools/cocodet tools/common) $(BUILD)/libcocodet.a $(BUILD)/libcocoprep.a
	$(call say,LD) $(LINK) $^ $(DET_LIBS) $(LIBS) -o $@

$(BUILD)/tests/model/%: $(BUILD)/obj/tests/model/%.o $(BUILD)/obj/tests/unit/support.o $(BUILD)/libcocodet.a $(BUILD)/libcocoprep.a
	@mkdir -p $(@D)
	$(call say,LD) $(LINK) $^ $(DET_LIBS) $(LIBS) $(shell $(PKG_CONFIG) --libs cmocka) -o $@

demo: all
	@sh scripts/demo.sh $(BUILD) $(SEED)

test-unit: $(C_TESTS)
	@for test in $^; do $$test || exit 1; done

test: all test-unit $(BUILD)/tests/unit/print_rotated_iou $(if $(HAVE_OPENMP),$(addprefix $(BUILD)/tests/model/,first_step print_layers print_config_keys))
	@BUILD=$(abspath $(BUILD)) SANITIZE=$(SANITIZE) $(PYTHON) tests/run.py

reference: $(BUILD)/tests/model/print_config_keys
	$< > docs/config-keys.md

# As a clone without the real datasets compares the transforms.
test-made-up: all
	@cd tests && BUILD=$(abspath $(BUILD)) COCOPREP_SHARED=/nonexistent ../scripts/peer-python -m unittest \
		$(addprefix peer.test_,colors enhancing framing mixing remaps transforms warps)

$(BUILD)/bench-decode: $(BUILD)/obj/bench/decode.o $(BUILD)/libcocoprep.a
	$(call say,LD) $(LINK) $^ $(LIBS) -o $@

$(BUILD)/bench-network: $(BUILD)/obj/bench/network.o $(BUILD)/libcocodet.a $(BUILD)/libcocoprep.a
	$(call say,LD) $(LINK) $^ $(DET_LIBS) $(LIBS) -o $@

$(BUILD)/bench-lock-time.so: $(BUILD)/obj/bench/lock_time.o
	$(call say,LD) $(LINK) -shared $^ -ldl -o $@

bench: all $(if $(HAVE_OPENMP),$(BUILD)/bench-network) $(BUILD)/bench-decode $(BUILD)/bench-lock-time.so
	@BUILD=$(abspath $(BUILD)) $(PYTHON) bench/run.py $(ONLY)

# That mypy is the last that can check code for Python 3.8.
RUFF := build/lint/bin/ruff
$(RUFF): | $(AFTER_DEPS)
	$(PYTHON) -m venv build/lint && build/lint/bin/pip install --quiet --disable-pip-version-check ruff==0.14.0 mypy==1.14.1

# A fifth of the analyser's usual search in each function, which is much quicker. ANALYZER= gives it all.
ANALYZER ?= -Xclang -analyzer-config -Xclang max-nodes=45000
TIDY_STAMPS = $(patsubst %.c,build/tidy/%.ok,$(filter %.c,$(C_FILES)))
build/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) | $(AFTER_DEPS)
	$(call say,TIDY) clang-tidy --quiet $< -- $(LANGUAGE) -fopenmp $(ANALYZER) 2>/dev/null && mkdir -p $(@D) && touch $@

lint: $(RUFF) $(TIDY_STAMPS)
	@clang-format --dry-run -Werror $(C_FILES)
	$(RUFF) check . && $(RUFF) format --check .
	build/lint/bin/mypy && build/lint/bin/mypy --python-version 3.8 python examples setup.py
	$(PYTHON) scripts/check_layers.py

format: $(RUFF)
	@clang-format -i $(C_FILES)
	@$(RUFF) check --quiet --select I --fix . && $(RUFF) format --quiet .

FILL_IN = sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|; s|@PACKAGES@|$(PACKAGES)|; s|@PRODUCTS@|$(PRODUCTS)|'
install: all
	install -d "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	set -e; for name in $(PRODUCTS); do \
		install -m 755 $(BUILD)/$$name "$(DESTDIR)$(BINDIR)"; \
		install -m 644 include/$$name.h "$(DESTDIR)$(INCLUDEDIR)"; \
		install -m 644 $(BUILD)/lib$$name.a $(BUILD)/lib$$name.so.$(VERSION) "$(DESTDIR)$(LIBDIR)"; \
		cp -P $(BUILD)/lib$$name.so $(BUILD)/lib$$name.so.$(ABI) "$(DESTDIR)$(LIBDIR)"; \
		$(FILL_IN) scripts/$$name.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/$$name.pc"; \
	done
	install -d "$(DESTDIR)$(LIBDIR)/cmake/cocoprep"
	set -e; for file in cocoprep-config.cmake cocoprep-config-version.cmake; do \
		$(FILL_IN) scripts/$$file.in > "$(DESTDIR)$(LIBDIR)/cmake/cocoprep/$$file"; \
	done
	$(if $(CUDA_MODULE)$(MPI_MODULE),install -m 644 $(CUDA_MODULE) $(MPI_MODULE) "$(DESTDIR)$(LIBDIR)")

clean:
	rm -rf build

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
