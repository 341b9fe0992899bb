#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <list>
#include <sstream>
#include <vector>

#include "kernels/cpu/openblas.h"
#include "kernels/cpu/vector_kernels.h"

namespace gemmd::cpu {
namespace {

constexpr const char* kSoname = "libopenblas.so.0";

// Deep binding keeps its calls away from another BLAS in the process. Sanitizers forbid it.
int load_flags() {
  const bool sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr;
  return RTLD_NOW | RTLD_LOCAL | (sanitized ? 0 : RTLD_DEEPBIND);
}

// OpenBLAS takes some settings only from the environment. setenv() may free the array that another
// thread is reading, so this puts a longer copy in its place for a while, and never frees that.
template <class Action>
void with_environment(std::vector<const char*> entries, const Action& action) {
  static auto& copies = *new std::list<std::vector<const char*>>;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    entries.push_back(*entry);
  }
  entries.push_back(nullptr);
  char** original = environ;
  environ = const_cast<char**>(copies.emplace_back(std::move(entries)).data());
  action();
  environ = original;
}

template <class Function>
Function* symbol_of(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

std::string text_from(void* library, const char* name) {
  auto* function = symbol_of<const char*()>(library, name);
  return function != nullptr ? function() : "unknown";
}

// A release older than the processor takes it for a Pentium 4, and runs several times slower than
// it can. That would be no fair baseline.
void correct_core(void* library) {
  const std::string_view arch = vector_kernels().arch;
  auto* forget = symbol_of<void()>(library, "gotoblas_dynamic_quit");
  auto* detect = symbol_of<void()>(library, "gotoblas_dynamic_init");
  if (text_from(library, "openblas_get_corename") != "Prescott" || !arch.starts_with("avx") ||
      std::getenv("OPENBLAS_CORETYPE") != nullptr || forget == nullptr || detect == nullptr) {
    return;
  }
  with_environment({arch == "avx512" ? "OPENBLAS_CORETYPE=SkylakeX" : "OPENBLAS_CORETYPE=Haswell"},
                   [&] {
                     forget();
                     detect();
                   });
}

Openblas load_openblas() {
  void* library = dlopen(kSoname, RTLD_NOW | RTLD_NOLOAD);
  const bool ours = library == nullptr;
  if (ours) {
    // Left alone, its idle threads spin for 2^26 cycles and slow whatever runs next.
    with_environment({"OPENBLAS_NUM_THREADS=1", "OPENBLAS_THREAD_TIMEOUT=18"},
                     [&] { library = dlopen(kSoname, load_flags()); });
  }
  if (library == nullptr) {
    return {.description = fmt::format("not found ({})", dlerror())};
  }
  const std::string build = text_from(library, "openblas_get_config");
  auto* sgemm = symbol_of<Openblas::Sgemm>(library, "cblas_sgemm");
  if (sgemm == nullptr || build.find("USE64BITINT") != std::string::npos) {
    return {.description = fmt::format("not usable ({} has no 32-bit cblas_sgemm)", kSoname)};
  }
  if (ours) {
    correct_core(library);
  }
  std::string name;
  std::string version;
  std::istringstream(build) >> name >> version;
  return {sgemm, ours ? symbol_of<void(int)>(library, "openblas_set_num_threads") : nullptr,
          fmt::format("{} ({})", version, text_from(library, "openblas_get_corename"))};
}

}  // namespace

const Openblas& openblas() {
  static const Openblas library = load_openblas();
  return library;
}

}  // namespace gemmd::cpu
