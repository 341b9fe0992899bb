#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/readers/read_options.h"
#include "gemmd/client.h"

namespace gemmd {

enum class ExitStatus { kDone = 0, kFailed = 1, kBadInput = 2 };

// One of `count` parts of a set, from 0.
struct Shard {
  uint64_t index = 0;
  uint64_t count = 1;
};

// What the command line asks for.
struct Request {
  ExitStatus (*command)(const Request&) = nullptr;
  ClientOptions client = {};
  bool json = false;
  bool csv = false;

  std::vector<std::string> inputs = {};  // INPUT..., PROBLEM, FILE... or PROGRAM ARGUMENT...
  ReadOptions reading = {.routes = true};
  bool misses = false;
  Shard shard = {};

  TuneRequest tuning = {};  // Without its problems.
  bool explain = false;
  std::string config = {};

  CacheFilter filter = {};
  bool filtered = false;  // Whether any condition was given.
  CachePage page = {};
  bool all = false;
  bool dry_run = false;
  bool no_open = false;
  OnMiss on_miss = OnMiss::kAdapt;
};

}  // namespace gemmd
