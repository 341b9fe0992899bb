#pragma once

#include <iconv.h>

#include <cstdint>
#include <istream>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace gemmd {

// A stream's lines in UTF-8, in bounded memory. It takes UTF-8, UTF-16 and UTF-32, with or without
// a byte-order mark, and lines that end in LF, CRLF or CR.
class LineSource {
 public:
  explicit LineSource(std::istream& stream) : stream_(stream) {}

  // The next line without its end, valid until the next call. Throws an Error if reading fails
  // or the line is too long.
  std::optional<std::string_view> next();

  // Of the line that next() last gave, from 1.
  uint64_t line_number() const { return line_number_; }

 private:
  bool refill();
  void choose_encoding();
  void convert();

  std::istream& stream_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter_{nullptr, nullptr};
  std::string raw_;    // Read and not yet converted.
  std::string chunk_;  // Converted.
  size_t position_ = 0;
  std::string line_;
  uint64_t line_number_ = 0;
  bool started_ = false;
  bool after_cr_ = false;
};

}  // namespace gemmd
