#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/stated_limits.h"

namespace gemmd {

struct Entry;

// Exported files on their way into a cache: validated line by line and held in a temporary file
// until Cache::merge() takes them. Dropping it changes nothing. One thread uses it.
class CacheImport {
 public:
  explicit CacheImport(uint64_t max_bytes = kMaxImportBytes);
  ~CacheImport();

  // Starts the next file. The name is only for messages.
  void start_file(std::string name);

  // Takes each line of the file, blank ones too, with or without its line end. Throws
  // kInvalidArgument that names the file, the line and the fault, kUnsupported for a newer
  // format, or kResourceExhausted. After that the import cannot be merged.
  void add_line(std::string_view line);

 private:
  friend class Cache;
  enum class Expecting { kFile, kHeader, kRow, kNothingMore };

  void read_line(std::string_view line);
  void stage(std::string_view row);
  void end_file();
  void finish();
  void for_each_entry(const std::function<void(Entry&)>& visit);

  std::unique_ptr<std::fstream> staged_;
  const uint64_t max_bytes_;
  uint64_t staged_bytes_ = 0;
  std::string name_;
  uint64_t line_number_ = 0;
  Expecting expecting_ = Expecting::kFile;
  bool failed_ = false;
};

}  // namespace gemmd
