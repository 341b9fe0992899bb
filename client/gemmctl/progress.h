#pragma once

#include <cstddef>
#include <optional>
#include <ostream>
#include <string>

#include "gemmd/tuning.h"

namespace gemmd {

// Shows how far a request has come: on a terminal as a bar with the time left, and elsewhere as a
// line for each problem that took work.
class Progress {
 public:
  // `columns` is the terminal's width, or 0 where `out` is none. The request must outlive this.
  Progress(std::ostream& out, int columns, const TuneRequest& request)
      : out_(out), columns_(columns), request_(request) {}
  ~Progress();

  void show(const TuneEvent& event, double elapsed_s);

  // Nothing until a problem has taken work, unless the budget bounds it.
  std::optional<double> left_s(double elapsed_s) const;

 private:
  void draw(const TuneEvent& event, double elapsed_s);

  std::ostream& out_;
  int columns_;
  const TuneRequest& request_;
  size_t done_ = 0;
  double last_done_at_s_ = 0;
  std::optional<double> problem_s_;  // What one takes of late.
  std::optional<double> drawn_at_s_;
};

// The width of the terminal that standard error goes to; 0 if it is none, or cannot redraw a line.
int terminal_columns();

}  // namespace gemmd
