# The CUDA back end, as a module that cocodet loads when a GPU is wanted. It is built when nvcc and cuDNN are
# found; NVCC= leaves it out. CUDNN_PREFIX names a cuDNN outside the compiler's own paths.

NVCC ?= $(or $(shell command -v nvcc),$(wildcard /usr/local/cuda/bin/nvcc))
CUDA_ARCHITECTURES ?= 75 80 86 89 90
CUDNN_CFLAGS := $(if $(CUDNN_PREFIX),-isystem $(CUDNN_PREFIX)/include)
CUDNN_MAJOR := $(if $(and $(NVCC),$(HAVE_OPENMP)),$(if $(SANITIZE),,$(shell \
	$(NVCC) $(CUDNN_CFLAGS) -E -Xcompiler -dM -include cudnn_version.h -x c /dev/null 2>/dev/null | \
	sed -n 's/^.define CUDNN_MAJOR //p')))
CUDA_MODULE := $(if $(CUDNN_MAJOR),$(BUILD)/libcocodet-cuda.so)

CUDA_SOURCES := $(wildcard $(foreach folder,cuda cuda/ops cuda/ops/*,$(folder)/*.c $(folder)/*.cu))
MODULE_NEEDS := $(patsubst %,$(BUILD)/obj/src/model/%.o,graph/call runtime/batch_fields runtime/gpu_layout runtime/kernel) $(BUILD)/libcocoprep.a
comma_joined = $(subst $() ,$(comma),$(strip $(1)))
# The newest also travels as PTX, which the driver compiles for later GPUs.
GENCODE := $(foreach a,$(CUDA_ARCHITECTURES),-gencode arch=compute_$(a),code=sm_$(a)) \
	-gencode arch=compute_$(lastword $(CUDA_ARCHITECTURES)),code=compute_$(lastword $(CUDA_ARCHITECTURES))
NVCC_COMPILE = $(NVCC) -O2 -Iinclude -Isrc -Icuda $(CUDNN_CFLAGS) -MMD -MP -Xcompiler -fPIC,-fvisibility=hidden

# cuDNN 9 marks the convolution calls as deprecated, and cuDNN 8 has no simpler ones.
$(BUILD)/obj/cuda/%.c.o: cuda/%.c cuda/cuda.mk
	@mkdir -p $(@D)
	$(call say,NVCC) $(NVCC_COMPILE) -Xcompiler $(call comma_joined,-std=c11 -Wall -Wextra $(if $(WERROR),-Werror)) \
		-Xcompiler -Wno-deprecated-declarations -c $< -o $@

# IoUs and mask targets must have the CPU's bits.
WITHOUT_FMA := anchors/max_iou rois/placement roi_mask_loss sample_rois
$(WITHOUT_FMA:%=$(BUILD)/obj/cuda/ops/%.cu.o): NVCC_COMPILE += -fmad=false -DCD_WITHOUT_FMA

# A kernel that spills registers is a warning. So is one that keeps an array in local memory, except in the files that
# handle rotated boxes: CUDA's sine has such an array for huge angles, and rotated IoU has its polygon.
PTXAS_WARNINGS := -warn-spills,-warn-lmem-usage
WITH_ANGLES := anchors/max_iou nms/nms rois/placement proposals refine_rois roi_box_loss roi_detect rpn_loss sample_rois
$(WITH_ANGLES:%=$(BUILD)/obj/cuda/ops/%.cu.o): PTXAS_WARNINGS := -warn-spills

$(BUILD)/obj/cuda/%.cu.o: cuda/%.cu cuda/cuda.mk
	@mkdir -p $(@D)
	$(call say,NVCC) $(NVCC_COMPILE) -std=c++17 $(GENCODE) -Xptxas $(PTXAS_WARNINGS) $(NVCCFLAGS) \
		$(if $(WERROR),-Werror all-warnings) -c $< -o $@

$(BUILD)/libcocodet-cuda.so: $(CUDA_SOURCES:%=$(BUILD)/obj/%.o) $(MODULE_NEEDS)
	$(call say,LD) $(NVCC) -shared $(GENCODE) -cudart static -Xlinker --exclude-libs,ALL,--no-undefined $^ \
		$(if $(CUDNN_PREFIX),-L$(CUDNN_PREFIX)/lib -Xlinker -rpath$(comma)$(CUDNN_PREFIX)/lib) \
		-l:libcudnn.so.$(CUDNN_MAJOR) -o $@

# The major versions of CUDA and cuDNN, for the Python package's extra.
.PHONY: list-cuda-versions
list-cuda-versions:
	@$(if $(CUDA_MODULE),$(NVCC) --version | sed -n 's/.*release \([0-9]*\).*/\1 $(CUDNN_MAJOR)/p')
