#pragma once

#include "client/interposer/route/reading.h"

namespace gemmd::interposer {

// This thread's memory of why it refused a call with the same descriptors, byte for byte. Comparing
// those costs a tenth of asking cuBLASLt for their attributes. A wrong match only passes a call on.
class LtRefusal {
 public:
  LtRefusal(const Getters& getters, const LtMatmulCall& call, Scalars scalars);

  // Null if there was none.
  Reason earlier() const;
  void remember(Reason reason) const;

 private:
  uint64_t hash_ = 0;  // It is 0 where the descriptors' sizes are not known.
};

}  // namespace gemmd::interposer
