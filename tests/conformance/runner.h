#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/conformance/trial.h"

namespace gemmd::conformance {

// Counts calls: a trial makes one for each of its token counts.
struct Tally {
  int passed = 0;
  int passed_at_other_tokens = 0;
  int refused = 0;  // By build() or the executable, at the case's own token count.
  int refused_at_other_tokens = 0;
  int failed = 0;
};

struct Report {
  std::map<std::string, Tally> families;
  bool narrowed = false;  // Whether the environment left trials out.
};

// Builds plans and computes references on every core, while this thread uses the device. A failure
// is printed as one line, and the run goes on. After a device fault nothing more can run, so the
// process exits with status 3, and SIGALRM ends it if a GPU hangs. The environment may set:
//
//   GEMMD_CONFORMANCE_LOG     A file to which each call is added before it runs; else stdout.
//   GEMMD_CONFORMANCE_RESUME  Leaves out the trials that the log names, to go on after a crash.
//   GEMMD_CONFORMANCE_ONLY    A regular expression that a trial's line must contain.
Report run_trials(Backend& backend, std::vector<Trial> trials);

}  // namespace gemmd::conformance
