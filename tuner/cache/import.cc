#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "kernels/fail.h"
#include "tuner/cache/entry_json.h"
#include "tuner/cache/json_reader.h"
#include "tuner/cache_import.h"

namespace gemmd {
namespace {

// It has no name, so it goes when it is closed, however the process ends.
std::unique_ptr<std::fstream> open_staging_file() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "gemmd-import-XXXXXX";
  const int descriptor = error ? -1 : mkstemp(path.data());
  if (descriptor < 0) {
    fail(ErrorCode::kUnavailable, "cannot make a temporary file for the import ({}); set TMPDIR",
         error ? error.message() : std::generic_category().message(errno));
  }
  auto file = std::make_unique<std::fstream>(path, std::ios::in | std::ios::out | std::ios::binary);
  unlink(path.c_str());
  close(descriptor);
  return file;
}

[[noreturn]] void fail_staging() {
  fail(ErrorCode::kUnavailable,
       "cannot hold the import in a temporary file; free some space or set TMPDIR");
}

}  // namespace

CacheImport::CacheImport(uint64_t max_bytes)
    : staged_(open_staging_file()), max_bytes_(max_bytes) {}

CacheImport::~CacheImport() = default;

void CacheImport::start_file(std::string name) {
  end_file();
  name_ = std::move(name);
  line_number_ = 0;
  expecting_ = Expecting::kHeader;
}

void CacheImport::add_line(std::string_view line) {
  ++line_number_;
  try {
    read_line(line);
  } catch (const Error& error) {
    failed_ = true;
    fail(error.code(), "{}:{}: {}", name_, line_number_, one_short_line(error.what()));
  }
}

void CacheImport::read_line(std::string_view line) {
  if (line.size() > kMaxExportLineBytes) {
    reject("the line is longer than {} bytes", kMaxExportLineBytes);
  }
  if (constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
      line.starts_with(kByteOrderMark)) {
    line.remove_prefix(kByteOrderMark.size());
  }
  line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
  if (line.empty()) {
    return;
  }
  if (line.find('\n') != std::string_view::npos) {
    reject("the line has a line break in it");
  }
  if (expecting_ != Expecting::kRow) {
    // A header may follow an end mark, as in exports that were joined into one file.
    read_export_header(line);
    expecting_ = Expecting::kRow;
  } else if (!read_export_line(line)) {
    expecting_ = Expecting::kNothingMore;
  } else {
    stage(line);
  }
}

void CacheImport::stage(std::string_view row) {
  staged_bytes_ += row.size() + 1;
  if (staged_bytes_ > max_bytes_) {
    fail(ErrorCode::kResourceExhausted,
         "one import takes at most {} bytes; import fewer files at once", max_bytes_);
  }
  if (!(*staged_ << row << '\n')) {
    fail_staging();
  }
}

void CacheImport::end_file() {
  if (expecting_ == Expecting::kHeader || expecting_ == Expecting::kRow) {
    failed_ = true;
    if (expecting_ == Expecting::kHeader) {
      reject("{} has no header, so it is not an exported cache", name_);
    }
    reject("{} is cut short: it ends at line {} without {}", name_, line_number_, kExportEnd);
  }
}

void CacheImport::finish() {
  if (failed_) {
    reject("the import has a fault, so none of it is merged");
  }
  end_file();
  if (!staged_->flush()) {
    fail_staging();
  }
}

void CacheImport::for_each_entry(const std::function<void(Entry&)>& visit) {
  staged_->seekg(0);
  for (std::string line; std::getline(*staged_, line);) {
    if (std::optional<Entry> entry = read_export_line(line)) {
      visit(*entry);
    }
  }
  if (staged_->bad()) {
    fail_staging();
  }
  staged_->clear();
}

}  // namespace gemmd
