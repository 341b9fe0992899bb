// Runs a target on its seeds. Only those whose names start with "bad_" may be refused, and they
// must be, so that a seed cannot quietly stop reaching the code that it was written for.

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  gemmd::require(argc == 2, "usage: {} FOLDER", argv[0]);
  int seeds = 0;
  for (const auto& file : std::filesystem::directory_iterator(argv[1])) {
    const std::string name = file.path().filename();
    std::ostringstream input;
    input << std::ifstream(file.path(), std::ios::binary).rdbuf();
    const bool accepted = gemmd::try_input(input.str());
    gemmd::require(accepted != name.starts_with("bad_"), "{} was {}", name,
                   accepted ? "accepted" : "refused");
    ++seeds;
  }
  gemmd::require(seeds > 0, "{} has no seeds", argv[1]);
}
