#include "client/interposer/route/lt_refusals.h"

#include <array>
#include <bit>
#include <cstring>

namespace gemmd::interposer {
namespace {

// A program may keep descriptors in its own memory, so a major version never makes them smaller.
// Their sizes differ among the releases of cuBLASLt 12.
constexpr int kMajorVersion = 13;
constexpr size_t kOperationBytes = 256;
constexpr size_t kLayoutBytes = 64;

struct Remembered {
  uint64_t hash;
  Reason reason;
};

Remembered& place_of(uint64_t hash) {
  thread_local std::array<Remembered, 256> refusals = {};
  return refusals[(hash >> 32) % refusals.size()];
}

// It has lanes, since one chain of multiplications would take four times as long.
class Hash {
 public:
  void add(const void* data, size_t size_bytes) {
    for (size_t at = 0; at < size_bytes; at += sizeof lanes_) {
      Lanes words;
      std::memcpy(&words, static_cast<const std::byte*>(data) + at, sizeof words);
      add(words);
    }
  }

  using Lanes = std::array<uint64_t, 4>;
  void add(const Lanes& words) {
    for (size_t i = 0; i < words.size(); ++i) {
      lanes_[i] = mixed(lanes_[i], words[i]);
    }
  }

  uint64_t value() const {
    return mixed(mixed(mixed(mixed(0, lanes_[0]), lanes_[1]), lanes_[2]), lanes_[3]);
  }

 private:
  static uint64_t mixed(uint64_t hash, uint64_t word) {
    return std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29);
  }

  Lanes lanes_ = {1, 2, 3, 4};
};

// All that reading a call looks at in an address.
uint64_t kind_of(const void* address) {
  return address == nullptr ? 0 : 1 + reinterpret_cast<uintptr_t>(address) % kMaxAlignmentBytes;
}

}  // namespace

LtRefusal::LtRefusal(const Getters& getters, const LtMatmulCall& call, Scalars scalars) {
  if (getters.major_version != kMajorVersion) {
    return;
  }
  Hash hash;
  hash.add(call.operation, kOperationBytes);
  for (const LtMatrix* matrix : {&call.a, &call.b, &call.c, &call.d}) {
    hash.add(matrix->layout, kLayoutBytes);
  }
  hash.add({kind_of(call.a.data), kind_of(call.b.data), kind_of(call.d.data), scalars.beta != 0});
  hash_ = hash.value();
}

Reason LtRefusal::earlier() const {
  const Remembered& remembered = place_of(hash_);
  return remembered.hash == hash_ ? remembered.reason : nullptr;
}

void LtRefusal::remember(Reason reason) const {
  if (hash_ != 0) {
    place_of(hash_) = {hash_, reason};
  }
}

}  // namespace gemmd::interposer
