#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace gemmd::hip {

// Points this process, and those that it starts, at the stand-in; see stand_in/stand_in.h.
class StandIn {
 public:
  StandIn() {
    setenv("ROCM_PATH", GEMMD_STAND_IN, 1);
    setenv("GEMMD_HIP_FAULTS", faults_.c_str(), 1);
  }
  ~StandIn() { unlink(faults_.c_str()); }
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

  void set_faults(const std::string& lines) const { std::ofstream(faults_) << lines << '\n'; }

 private:
  std::string faults_ = GEMMD_STAND_IN "/faults-" + std::to_string(getpid());
};

// Lanes 1 and 2 of each wave change places.
inline constexpr const char* kSwappedLanes =
    "edit return threadIdx.x % kWaveLanes;=>"
    "const int i = threadIdx.x % kWaveLanes; return i == 1 ? 2 : i == 2 ? 1 : i;";

}  // namespace gemmd::hip
