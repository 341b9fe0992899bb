#pragma once

#include <string>
#include <vector>

#include "server/http/parameters.h"
#include "server/http/snapshot.h"

namespace gemmd::server::http {

using Selection = std::vector<const Snapshot::Row*>;

// A problem in a URL: the fields that are not at their defaults, as in "m:16,n:6144,k:4096".
std::string id_of(const Problem& problem);

// The reverse, not checked. Throws kInvalidArgument.
Problem problem_of_id(std::string_view id);

// The rows that meet the parameters device, weight, state and search.
Selection select_rows(const Snapshot& snapshot, const Parameters& parameters);

// Keeps `limit` rows from `offset` on, in the order of the parameters sort and order. Rows that
// lack the figure come last either way.
void keep_page(Selection& rows, const Parameters& parameters, size_t offset, size_t limit);

}  // namespace gemmd::server::http
