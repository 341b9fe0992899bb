#pragma once

#include <string>

#include "client/readers/problem_set.h"
#include "gemmd/cache_rows.h"

// What --csv prints, line by line. Both tables start with a problem's fields, so each is an INPUT.

namespace gemmd {

std::string set_csv_header();
std::string csv_line(const SetEntry& entry);

std::string cache_csv_header();
std::string csv_line(const CacheRow& row);

}  // namespace gemmd
