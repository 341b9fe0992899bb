#include <fmt/format.h>

#include "kernels/problem_fields.h"
#include "server/http/reports.h"
#include "server/http/selection.h"

namespace gemmd::server::http {
namespace {

// An apostrophe keeps a spreadsheet from taking the text for a formula.
std::string quoted_text(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  const bool is_risky = start != text.npos && (start > 0 || text.find_first_of("=+-@") == 0);
  std::string cell = is_risky ? "\"'" : "\"";
  for (const char letter : text) {
    cell.append(letter == '"' ? 2 : 1, letter);
  }
  return cell + '"';
}

std::string known_figure(double value) { return value > 0 ? fmt::format("{:.3f}", value) : ""; }

}  // namespace

std::string rows_csv(const Inquiry& inquiry) {
  const auto snapshot = inquiry.snapshot();
  Selection rows = select_rows(*snapshot, inquiry.parameters);
  keep_page(rows, inquiry.parameters, 0, rows.size());
  std::string text;
  const Problem any;
  for_each_field(any,
                 [&](const char* name, const auto& /*field*/) { text.append(name).append(","); });
  text +=
      "arch,model,compute_units,kernel,config,time_us,vendor_time_us,gain,state,hits,launches\n";
  for (const Snapshot::Row* row : rows) {
    for_each_field(row->problem, [&](const char* name, const auto& /*field*/) {
      text.append(field_text(row->problem, name)).append(",");
    });
    const DeviceKey& device = snapshot->devices[row->device].key;
    text += fmt::format("{},{},{},{},{},{},{},{},{},{},{}\n", quoted_text(device.arch),
                        quoted_text(device.model), device.compute_units, row->kernel(), row->config,
                        known_figure(row->time_us), known_figure(row->vendor_time_us),
                        known_figure(row->gain()), fmt::join(row->states(), " "), row->hits,
                        row->launches);
  }
  return text;
}

}  // namespace gemmd::server::http
