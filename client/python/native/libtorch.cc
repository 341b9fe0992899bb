#include "client/python/native/libtorch.h"

#include <dlfcn.h>

#include <new>

#include "kernels/core/fail.h"

namespace gemmd::python::torch {
namespace {

Libtorch& functions() {
  static Libtorch functions = {};
  return functions;
}

template <class Function>
void look_up(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) {
    fail(ErrorCode::kUnsupported, "this PyTorch has no function {}", name);
  }
}

void* loaded(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD); }

void look_up_for_tensors(void* library, Libtorch& found) {
  look_up(library, "_ZN2at4impl9has_namesEPKN3c1010TensorImplE", found.has_names);
  look_up(library, "aoti_torch_is_defined", found.is_defined);
  look_up(library, "aoti_torch_get_dtype", found.dtype);
  look_up(library, "aoti_torch_get_device_index", found.device_index);
  look_up(library, "aoti_torch_get_dim", found.rank);
  look_up(library, "aoti_torch_get_sizes", found.sizes);
  look_up(library, "aoti_torch_get_strides", found.strides);
  look_up(library, "torch_get_const_data_ptr", found.address);
  look_up(library, "torch_get_mutable_data_ptr", found.address_to_write);
  look_up(library, "aoti_torch_delete_tensor_object", found.delete_tensor);
  look_up(library, "_ZN2at6detail17empty_strided_cpuEN3c108ArrayRefIlEES3_NS1_10ScalarTypeEb",
          found.empty_on_cpu);
}

void look_up_for_settings(void* library, Libtorch& found) {
  const void* (*context)() = nullptr;
  look_up(library, "_ZN2at13globalContextEv", context);
  found.context = context();
  look_up(library, "_ZNK2at7Context23deterministicAlgorithmsEv", found.is_deterministic);
  look_up(library, "_ZNK2at7Context16float32PrecisionENS_14Float32BackendENS_9Float32OpE",
          found.float32_precision);
}

void look_up_for_kernels(void* library, Libtorch& found) {
  look_up(library,
          "_ZN5torch11CppFunctionC1EN3c1014KernelFunctionESt8optionalINS1_4impl12CppSignatureEE"
          "St10unique_ptrINS1_14FunctionSchemaESt14default_deleteIS8_EE",
          found.construct);
  look_up(library, "_ZN5torch11CppFunctionD1Ev", found.destroy);
  look_up(library, "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE",
          found.impl);
}

void look_up_for_gpus(void* library, Libtorch& found) {
  look_up(library,
          "_ZN2at6detail18empty_strided_cudaEN3c108ArrayRefIlEES3_NS1_10ScalarTypeE"
          "St8optionalINS1_6DeviceEE",
          found.empty_on_gpu);
  look_up(library, "aoti_torch_get_current_cuda_stream", found.current_stream);
}

}  // namespace

Tensor::~Tensor() {
  // PyTorch's destructor is inline, and this is the exported function that runs it.
  if (impl_ != nullptr) {
    libtorch().delete_tensor(new (std::nothrow) void*(impl_));
  }
}

void open_libtorch(const std::string& folder) {
  Libtorch& found = functions();
  found.library = loaded(folder + "/libtorch_cpu.so");
  if (found.library == nullptr) {
    fail(ErrorCode::kUnsupported, "PyTorch has not loaded libtorch_cpu.so from {}", folder);
  }
  look_up_for_tensors(found.library, found);
  look_up_for_settings(found.library, found);
  look_up_for_kernels(found.library, found);
  if (void* cuda = loaded(folder + "/libtorch_cuda.so")) {
    look_up_for_gpus(cuda, found);
  }
}

const Libtorch& libtorch() { return functions(); }

ScalarType dtype_named(const std::string& name) {
  int32_t (*dtype)() = nullptr;
  look_up(libtorch().library, ("aoti_torch_dtype_" + name).c_str(), dtype);
  return static_cast<ScalarType>(dtype());
}

int gpu_matmul_precision() {
  constexpr int kCudaBackend = 1;
  constexpr int kMatmulOp = 3;
  return libtorch().float32_precision(libtorch().context, kCudaBackend, kMatmulOp);
}

}  // namespace gemmd::python::torch
