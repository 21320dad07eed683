# make           the libraries and the tools, in build/
# make deps      installs the system packages that are missing
# make demo      a tour on a synthetic crowded set, in build/demo/
# make test      all tests; SANITIZE=address,undefined or SANITIZE=thread runs them under a sanitizer
# make lint      formatting and static analysis; `make format` applies the formatting
# make bench     speed and memory beside MMDetection and pycocotools
# make install   honours PREFIX and DESTDIR

VERSION := $(shell sed -n 's/^.define CP_VERSION "\(.*\)"/\1/p' include/cocoprep.h)
ABI := 0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
PYTHON ?= python3
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
MAKEFLAGS += -j$(shell getconf _NPROCESSORS_ONLN) --no-print-directory

# Looked up at first use, which is after `make deps` has run.
PACKAGES := libjpeg libpng libcjson
PACKAGE_CFLAGS = $(eval PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES))))$(PACKAGE_CFLAGS)
PACKAGE_LIBS = $(or $(shell $(PKG_CONFIG) --libs $(PACKAGES)),$(error a library is missing; run `make deps`))

# Contraction into fused multiply-adds would change masks and pixels from one processor to the next.
LANGUAGE = -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -ffp-contract=off -fno-math-errno -Iinclude -Isrc -Itools $(PACKAGE_CFLAGS)
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -pthread -fPIC -fvisibility=hidden -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(SANITIZERS) -pthread $(CFLAGS) $(LDFLAGS)
LIBS = $(PACKAGE_LIBS) -lm
say = $(if $(V),,@echo '$(1) $@';)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))
PREP_OBJECTS := $(call objects,$(addprefix src/,base image coco transforms loader offline))
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
C_FILES = $(shell find include src tools tests examples bench -name '*.[ch]')

# In `make deps test`, nothing may start before the packages are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

.PHONY: all deps demo test test-unit lint format bench install clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/cocoprep $(BUILD)/libcocoprep.a $(BUILD)/libcocoprep.so

deps:
	@sh scripts/deps.sh $(if $(filter lint format,$(MAKECMDGOALS)),lint)

$(BUILD)/obj/%.o: %.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC) $(COMPILE) -c $< -o $@

$(BUILD)/libcocoprep.a: $(PREP_OBJECTS)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/libcocoprep.so.$(VERSION): $(PREP_OBJECTS)
	$(call say,LD) $(LINK) -shared -Wl,-soname,libcocoprep.so.$(ABI) $^ $(LIBS) -o $@

$(BUILD)/%.so: $(BUILD)/%.so.$(VERSION)
	@ln -sf $(<F) $@.$(ABI) && ln -sf $(<F) $@

$(BUILD)/cocoprep: $(call objects,tools/cocoprep tools/common) $(BUILD)/libcocoprep.a
	$(call say,LD) $(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/tests/unit/support.o $(BUILD)/libcocoprep.a
	@mkdir -p $(@D)
	$(call say,LD) $(LINK) $^ $(LIBS) $(shell $(PKG_CONFIG) --libs cmocka) -o $@

demo: all
	@sh scripts/demo.sh $(BUILD)

test-unit: $(C_TESTS)
	@for test in $^; do $$test || exit 1; done

test: all test-unit
	@BUILD=$(abspath $(BUILD)) SANITIZE=$(SANITIZE) $(PYTHON) tests/run.py

bench: all
	@BUILD=$(abspath $(BUILD)) $(PYTHON) bench/run.py

RUFF := build/lint/bin/ruff
$(RUFF): | $(AFTER_DEPS)
	$(PYTHON) -m venv build/lint && build/lint/bin/pip install --quiet --disable-pip-version-check ruff==0.14.0 mypy==1.18.2

TIDY_STAMPS = $(patsubst %.c,build/tidy/%.ok,$(filter %.c,$(C_FILES)))
build/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) | $(AFTER_DEPS)
	$(call say,TIDY) clang-tidy --quiet $< -- $(LANGUAGE) 2>/dev/null && mkdir -p $(@D) && touch $@

lint: $(RUFF) $(TIDY_STAMPS)
	@clang-format --dry-run -Werror $(C_FILES)
	$(RUFF) check . && $(RUFF) format --check .
	build/lint/bin/mypy

format: $(RUFF)
	@clang-format -i $(C_FILES)
	@$(RUFF) check --quiet --select I --fix . && $(RUFF) format --quiet .

install: all
	install -d "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 755 $(BUILD)/cocoprep "$(DESTDIR)$(BINDIR)"
	install -m 644 include/cocoprep.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 $(BUILD)/libcocoprep.a $(BUILD)/libcocoprep.so.$(VERSION) "$(DESTDIR)$(LIBDIR)"
	cp -P $(BUILD)/libcocoprep.so $(BUILD)/libcocoprep.so.$(ABI) "$(DESTDIR)$(LIBDIR)"
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		scripts/cocoprep.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/cocoprep.pc"

clean:
	rm -rf build

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
