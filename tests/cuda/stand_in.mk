# A stand-in for CUDA, cuDNN and NVML, with which the back end's sources run on the host: see stand_in/stand_in.h.

STAND_IN_CFLAGS := -Itests/cuda/stand_in/include
STAND_IN_LIBRARY := $(BUILD)/stand-in/libcuda.so.1
STAND_IN_LIBS := $(STAND_IN_LIBRARY) -Wl,-rpath,$(abspath $(dir $(STAND_IN_LIBRARY))) -lstdc++ -lm

# As with nvcc, cuda_runtime.h is implied, and kernels may load floats as float4. Catching a use after return
# would cost a fake stack for each of a thousand fibers.
STAND_IN_CXX = $(CXX) -x c++ -std=c++17 $(filter-out -std=%,$(LANGUAGE)) $(STAND_IN_CFLAGS) -include cuda_runtime.h \
	-fno-strict-aliasing -fno-exceptions -fno-rtti -Wall -Wextra -Wno-unknown-pragmas -Wno-missing-field-initializers $(if $(WERROR),-Werror) \
	$(SANITIZERS) --param asan-use-after-return=0 -pthread -fPIC -fvisibility=hidden -MMD -MP $(CPPFLAGS) $(CFLAGS)

STAND_IN_OBJECTS := $(call objects,tests/cuda/stand_in)
$(STAND_IN_OBJECTS) $(STAND_IN_OBJECTS:$(BUILD)/obj/%.o=build/tidy/%.ok): LANGUAGE += $(STAND_IN_CFLAGS)
$(STAND_IN_OBJECTS): tests/cuda/stand_in.mk

# The hot loops go without instrumentation, and a shadow stack could not follow the jumps between fibers.
STAND_IN_HOT_OBJECTS := $(patsubst %,$(BUILD)/obj/tests/cuda/stand_in/%.o,blocks convolution fibers)
$(STAND_IN_HOT_OBJECTS): COMPILE += -O3 -fno-sanitize=all -fcf-protection=none

# It is never unloaded, so that its report and its count of leaks cover the whole process.
$(STAND_IN_LIBRARY): $(STAND_IN_OBJECTS)
	@mkdir -p $(@D) && ln -sf $(@F) $(@D)/libnvidia-ml.so.1
	$(call say,LD) $(LINK) -shared -Wl,-soname,$(@F),-z,nodelete $^ -ldl -o $@

$(BUILD)/obj/tests/cuda/test_stand_in.o: tests/cuda/test_stand_in.cu tests/cuda/stand_in.mk Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CXX) $(STAND_IN_CXX) -c $< -o $@

$(BUILD)/tests/cuda/test_stand_in: $(BUILD)/obj/tests/cuda/test_stand_in.o $(STAND_IN_LIBRARY)
	@mkdir -p $(@D)
	$(call say,LD) $(LINK) $< $(STAND_IN_LIBS) $(shell $(PKG_CONFIG) --libs cmocka) -o $@
