#include "client/readers/text_reader.h"

#include "client/readers/line_source.h"
#include "client/readers/log_lines.h"
#include "client/readers/open_problem.h"
#include "client/readers/table_reader.h"
#include "client/readers/words.h"
#include "kernels/fail.h"

namespace gemmd {
namespace {

// No call is longer, so a longer line is another program's.
constexpr size_t kLongestCallBytes = 1 << 18;
constexpr int kMostJoinedLines = 64;

class TextReader {
 public:
  TextReader(std::istream& stream, const std::string& name, const ReadOptions& options,
             ProblemSet& set)
      : lines_(stream), name_(name), options_(options), set_(set) {}

  TextContent read() {
    while (const auto line = next_line()) {
      line_number_ = lines_.line_number();
      keep_if_json(*line);
      if (line->size() <= kLongestCallBytes) {
        read_record(continues(*line) ? joined(*line) : *line);
      }
    }
    if (content_.has_calls || !may_be_json_) {
      content_.json.clear();
    }
    return std::move(content_);
  }

 private:
  std::string where() const { return fmt::format("{}:{}", name_, line_number_); }

  std::optional<std::string_view> next_line() {
    try {
      return lines_.next();
    } catch (const Error& error) {
      reject("{}: {}", name_, error.what());
    }
  }

  void keep_if_json(std::string_view line) {
    if (!may_be_json_) {
      return;
    }
    const std::string_view text = trimmed(line);
    if (!json_began_ && !text.empty() && !text.starts_with("//")) {
      json_began_ = true;
      may_be_json_ = text.starts_with('{') || text.starts_with('[');
    }
    may_be_json_ = may_be_json_ && !content_.has_calls &&
                   content_.json.size() + line.size() < LineSource::kLongestLineBytes;
    if (may_be_json_) {
      content_.json.append(line).append("\n");
    }
  }

  // A shell command may go on after a backslash, and a table's row within quotes.
  bool continues(std::string_view text) const {
    if (text.starts_with('#')) {
      return false;
    }
    return (text.ends_with('\\') && contains(text, "-bench")) ||
           (table_ && table_->is_unfinished(text));
  }

  std::string_view joined(std::string_view first) {
    joined_ = first;
    for (int i = 0; i < kMostJoinedLines && continues(joined_); ++i) {
      if (joined_.ends_with('\\')) {
        joined_.pop_back();
      }
      joined_.append(" ").append(next_line().value_or("").substr(0, kLongestCallBytes));
    }
    return joined_;
  }

  bool read_open_call(std::string_view line, LoggedCall& call) {
    if (auto table = TableReader::from_header(line)) {
      table_ = std::move(table);
      return false;
    }
    const std::string_view text = trimmed(line);
    if (text.starts_with('#')) {
      return false;
    }
    if (Fields shape = shape_fields(text); !shape.empty()) {
      call.problem = complete_problem(std::move(shape), options_);
    } else if (!table_ || !table_->read_row(line, options_, call)) {
      return false;
    }
    content_.has_open_fields = true;
    return true;
  }

  bool read_call(std::string_view line, LoggedCall& call) {
    const std::string_view text = trimmed(line);
    const bool is_logged = !text.starts_with('#') &&
                           (read_cublaslt_line(text, call) || read_tunableop_line(text, call) ||
                            read_rocm_bench_line(text, call) || read_rocm_profile_line(text, call));
    return is_logged || read_open_call(line, call);
  }

  void read_record(std::string_view line) {
    LoggedCall call;
    try {
      if (!read_call(line, call)) {
        return;
      }
      set_.add(call.problem, call.calls, call.name);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kUnsupported) {
        set_.skip(error.what(), call.calls, where());
      } else if (options_.skip_broken) {
        set_.skip("broken lines", 1, where());
      } else {
        reject("{}: {} (--skip-broken reads on past such lines)", where(), error.what());
      }
    }
    content_.has_calls = true;
  }

  LineSource lines_;
  const std::string& name_;
  const ReadOptions& options_;
  ProblemSet& set_;
  std::optional<TableReader> table_;
  TextContent content_;
  std::string joined_;
  uint64_t line_number_ = 0;
  bool may_be_json_ = true;
  bool json_began_ = false;
};

}  // namespace

TextContent read_text(std::istream& stream, const std::string& name, const ReadOptions& options,
                      ProblemSet& set) {
  return TextReader(stream, name, options, set).read();
}

}  // namespace gemmd
