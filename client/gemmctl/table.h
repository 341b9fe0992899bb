#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace gemmd {

// Without the control characters by which a file's text could drive a terminal.
std::string printable(std::string_view text);

// One line on standard error, after the program's name.
void remark(std::string_view message);

// A name and its value on a line of standard output; nothing if the value is empty.
void print_fact(std::string_view name, std::string_view value);

// Aligned columns for people. A long table streams: its first rows settle the widths.
class Table {
 public:
  enum class Align { kLeft, kRight };
  struct Column {
    std::string heading;
    Align align = Align::kLeft;
  };

  Table(std::ostream& out, const std::vector<Column>& columns);

  void add(std::vector<std::string> cells);
  // Prints what is held. A table with no rows prints nothing.
  void finish();

 private:
  void print(const std::vector<std::string>& cells);

  std::ostream& out_;
  std::vector<Align> aligns_;
  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> held_;
  size_t rows_ = 0;
};

}  // namespace gemmd
