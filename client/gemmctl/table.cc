#include "client/gemmctl/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>

namespace gemmd {
namespace {

constexpr size_t kMostHeldRows = 4096;

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (safe.ends_with('\xC2') && byte >= 0x80 && byte < 0xA0) {  // The C1 controls in UTF-8.
      safe.back() = '?';
    } else {
      safe += byte == '\n' || byte == '\t' ? ' ' : byte < ' ' || byte == 0x7F ? '?' : letter;
    }
  }
  return safe;
}

void remark(std::string_view message) { std::cerr << "gemmctl: " + printable(message) + "\n"; }

void print_fact(std::string_view name, std::string_view value) {
  if (!value.empty()) {
    std::cout << fmt::format("{:<12} {}\n", printable(name), printable(value));
  }
}

Table::Table(std::ostream& out, const std::vector<Column>& columns) : out_(out), held_(1) {
  for (const Column& column : columns) {
    aligns_.push_back(column.align);
    widths_.push_back(column.heading.size());
    held_.front().push_back(column.heading);
  }
}

void Table::add(std::vector<std::string> cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i] = printable(cells[i]);
    widths_.at(i) = std::max(widths_.at(i), width_of(cells[i]));
  }
  held_.push_back(std::move(cells));
  if (++rows_ >= kMostHeldRows) {
    finish();
  }
}

void Table::finish() {
  if (rows_ == 0) {
    return;
  }
  for (const std::vector<std::string>& cells : held_) {
    print(cells);
  }
  held_.clear();
}

void Table::print(const std::vector<std::string>& cells) {
  std::string line;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string padding(widths_[i] - width_of(cells[i]), ' ');
    line += (aligns_[i] == Align::kLeft ? cells[i] + padding : padding + cells[i]) + "  ";
  }
  line.erase(line.find_last_not_of(' ') + 1);
  out_ << line << '\n';
}

}  // namespace gemmd
