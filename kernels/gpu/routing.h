#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/gpu/family.h"
#include "kernels/gpu/step.h"

// A grouped problem on a GPU. A step before the product turns the routing into a table of tiles for
// the scheduler, and for a combining problem it adds up the products afterwards.

namespace gemmd::gpu {

inline constexpr std::string_view kRouteStep = "route2";

// What is left for the kernel that multiplies.
Problem after_routing(const Problem& problem);

// Adds the step, if the problem is grouped, for a product whose tiles have so many rows. Up to
// `most_unrouted` choices are left to the product, which is then given no table.
void add_route_step(const Problem& problem, int tile_m, std::vector<PendingStep>& steps,
                    int most_unrouted = 0);

std::unique_ptr<LoadedStep> load_route(Runtime& runtime, const Step& step);

}  // namespace gemmd::gpu
