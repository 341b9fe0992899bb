#include "client/readers/models/stored_module.h"

#include <algorithm>
#include <span>

#include "client/readers/models/quantization_scheme.h"
#include "client/readers/words.h"
#include "kernels/core/fail.h"
#include "kernels/core/formats.h"
#include "kernels/core/rounding.h"

namespace gemmd {
namespace {

// Those from ".codes" on are AQLM's, HQQ's, ExLlama's, Marlin's, Quanto's and torchao's, whose
// packing is not worked out here.
constexpr std::string_view kWeightSuffixes[] = {
    ".weight",       "",       ".qweight",      ".weight_packed",
    "_blocks",       ".codes", ".W_q",          ".q_weight",
    ".trellis",      ".B",     ".weight._data", ".weight._data._data",
    "._weight_qdata"};
constexpr size_t kUnpackedSuffixes = 5;

// A matrix's sizes, which are the last two of a stack of them. A vector is one column.
int64_t rows_of(const StoredTensor& tensor) {
  const size_t rank = tensor.shape.size();
  return rank == 0 ? 1 : tensor.shape[rank - std::min<size_t>(rank, 2)];
}

int64_t columns_of(const StoredTensor& tensor) {
  return tensor.shape.size() < 2 ? 1 : tensor.shape.back();
}

}  // namespace

std::string_view StoredModule::path_of(std::string_view tensor_name) {
  size_t longest = 0;
  for (const std::string_view suffix : kWeightSuffixes) {
    longest = tensor_name.ends_with(suffix) ? std::max(longest, suffix.size()) : longest;
  }
  return tensor_name.substr(0, tensor_name.size() - longest);
}

std::optional<StoredModule> StoredModule::find(const StoredTensors& tensors,
                                               const std::string& path) {
  if (const auto next = tensors.lower_bound(path);
      next == tensors.end() || !next->first.starts_with(path)) {
    return std::nullopt;
  }
  for (const std::string_view suffix : kWeightSuffixes) {
    const auto found = tensors.find(path + std::string(suffix));
    if (found != tensors.end() && found->second.shape.size() >= 2) {
      return StoredModule(tensors, path, suffix, found->second);
    }
  }
  return std::nullopt;
}

const StoredTensor* StoredModule::beside(std::initializer_list<std::string_view> suffixes) const {
  for (const std::string_view suffix : suffixes) {
    if (const auto found = tensors_->find(path_ + std::string(suffix)); found != tensors_->end()) {
      return &found->second;
    }
  }
  return nullptr;
}

const StoredTensor* StoredModule::bias() const {
  if (path_.ends_with("in_proj_weight")) {  // torch.nn.MultiheadAttention.
    const auto found = tensors_->find(replaced(path_, "in_proj_weight", "in_proj_bias"));
    return found == tensors_->end() ? nullptr : &found->second;
  }
  return beside({".bias", "_bias"});
}

const StoredTensor* StoredModule::scales() const {
  return beside({".weight_scale_inv", ".weight_scale", ".scales", ".scale", ".scale_weight",
                 "_scale_inv", "_weight_scale", "_scale", "_scales"});
}

// Its bytes may be stored as any type, in one column.
bool StoredModule::is_bitsandbytes_4bit() const {
  return beside({".weight.absmax"}) != nullptr ||
         (weight_->dtype == "U8" && columns_of(*weight_) == 1);
}

// One power of two for each 16 bytes.
bool StoredModule::is_mxfp4() const {
  const StoredTensor* scale = scales();
  return suffix_ == "_blocks" ||
         (scale != nullptr && (scale->dtype == "U8" || scale->dtype == "F8_E8M0") &&
          weight_->dtype.ends_with('8') &&
          ceil_div(columns_of(*weight_), 16) == columns_of(*scale));
}

bool StoredModule::is_plain() const {
  const std::string& dtype = weight_->dtype;
  return (dtype == "F32" || dtype == "F16" || dtype == "BF16") && !is_bitsandbytes_4bit();
}

Recipe StoredModule::fp8_recipe_shown(const std::optional<Recipe>& stated, DType dtype) const {
  const bool is_stated = stated && is_fp8(stated->weights);
  Recipe recipe = is_stated ? *stated : fp8_recipe(Scale::kTensor, dtype);
  const StoredTensor* scale = scales();
  if (scale != nullptr && scale->shape.size() + 1 >= weight_->shape.size()) {
    const int64_t n = rows_of(*weight_);
    const int64_t k = columns_of(*weight_);
    const bool is_vector = scale->shape.size() < weight_->shape.size();
    const int64_t rows = is_vector ? scale->shape.back() : rows_of(*scale);
    const int64_t columns = is_vector ? 1 : columns_of(*scale);
    const auto has_blocks = [&](int64_t block_rows, int64_t block_columns) {
      return rows == ceil_div(n, block_rows) && columns == ceil_div(k, block_columns);
    };
    if (is_vector ? rows != n : rows == 1 && columns == 1) {
      // One scale, or one for each projection that was fused. A row's scale may repeat it.
      const bool fits = recipe.scale == Scale::kRow || (!is_vector && has_blocks(128, 128));
      recipe.scale = fits ? recipe.scale : Scale::kTensor;
    } else if ((rows == n && columns == 1) || (rows == 1 && columns == k)) {
      recipe.scale = Scale::kRow;
    } else if (has_blocks(128, 128) || has_blocks(1, 32)) {
      recipe.scale = has_blocks(1, 32) ? Scale::kMx : Scale::kBlock;
    } else if (!is_stated || scale->shape.size() == weight_->shape.size()) {
      return unsupported_recipe("FP8 (scaled in other blocks than 128x128 or 1x32)", 8);
    }
  }
  if (is_fp8(recipe.activations)) {
    recipe = fp8_recipe(recipe.scale, dtype);
    recipe.activations = parse_type(weight_->dtype);
  }
  recipe.weights = parse_type(weight_->dtype);
  if (is_stated && recipe.activations == DType::kE4M3) {
    if (recipe.scale == Scale::kMx) {  // from_pretrained quantises no input to MXFP8.
      recipe.also_upcast = true;
    } else {
      recipe.quantize_a = recipe.scale == Scale::kBlock ? Scale::kBlock : Scale::kRow;
    }
  }
  return recipe;
}

Recipe StoredModule::integers_shown(Recipe stated) const {
  const std::string& type = scales()->dtype;
  if (type == "F32" || type == "F16" || type == "BF16") {
    stated.group_dtype = parse_type(type);
  }
  stated.act_order = stated.act_order && beside({".g_idx", ".weight_g_idx"}) != nullptr;
  return stated;
}

Recipe StoredModule::recipe(const std::optional<Recipe>& stated, DType dtype) const {
  const std::string& type = weight_->dtype;
  const bool is_stated_so = stated && !stated->unsupported_format.empty();
  if (type.starts_with("F8_E4M3") || type.starts_with("F8_E5M2")) {
    return is_stated_so && stated->weight_bits == 8 ? *stated : fp8_recipe_shown(stated, dtype);
  }
  if (is_stated_so) {
    return *stated;
  }
  if (is_bitsandbytes_4bit()) {
    return unsupported_recipe("4-bit 'bitsandbytes'", 4);
  }
  const bool is_stated_integer =
      stated && format_of(stated->weights).precision == Precision::kInteger;
  if (is_stated_integer && (type == "I32" || type == "I8") && scales() != nullptr) {
    return integers_shown(*stated);
  }
  if (is_mxfp4() ||
      (type == "U8" && beside({".weight_scale_2", ".weight_global_scale"}) != nullptr)) {
    return fp4_recipe(is_mxfp4(), dtype);
  }
  return unsupported_recipe(type == "I8" ? "int8" : excerpt(type));
}

// GPTQ packs [K,N] along K and AWQ along N, with scales [groups,N] in both, and zeros that are
// packed along N. AWQ's other form has N first.
std::pair<int64_t, int64_t> StoredModule::qweight_sizes(int64_t bits) const {
  const StoredTensor* scale = scales();
  const StoredTensor* zeros = beside({".qzeros"});
  const int64_t rows = rows_of(*weight_);
  const int64_t columns = columns_of(*weight_);
  if (scale == nullptr || scale->shape.size() < 2 || columns_of(*scale) == 0) {
    return {0, 0};
  }
  const int64_t n = columns_of(*scale);
  if (rows_of(*scale) == rows && n != columns) {
    return {rows, columns * 32 / bits};
  }
  if (zeros != nullptr) {
    bits = std::clamp<int64_t>(columns_of(*zeros) * 32 / n, 1, 8);
  }
  return {n, n == columns ? rows * 32 / bits : rows};
}

std::pair<int64_t, int64_t> StoredModule::sizes(int64_t stated_bits) const {
  const int64_t rows = rows_of(*weight_);
  const int64_t columns = columns_of(*weight_);
  const int64_t bits = stated_bits > 0 ? std::min<int64_t>(stated_bits, 8) : 4;
  const std::string& type = weight_->dtype;
  const auto unpacked = std::span(kWeightSuffixes).first(kUnpackedSuffixes);
  if (is_bitsandbytes_4bit() || std::ranges::find(unpacked, suffix_) == unpacked.end()) {
    return {0, 0};
  }
  if (suffix_ == "_blocks" && weight_->shape.size() == 4) {  // [experts,N,K/32,16 bytes].
    return {weight_->shape[1], rows * 32};
  }
  if (suffix_ == ".qweight") {
    return type == "I32" ? qweight_sizes(bits) : std::pair<int64_t, int64_t>(0, 0);
  }
  if (type == "I32" || type == "U32") {
    return {rows, columns * 32 / bits};
  }
  if (type == "U8" || (type == "I8" && is_mxfp4())) {
    const StoredTensor* scale = scales();
    if (scale == nullptr || scale->shape.size() < 2) {
      return {0, 0};
    }
    // Model Optimizer's int4 alone has the two halves of a byte in neighbouring rows.
    return rows_of(*scale) == 2 * rows ? std::pair(2 * rows, columns)
                                       : std::pair(rows, columns * 8 / bits);
  }
  return {rows, columns};
}

}  // namespace gemmd
