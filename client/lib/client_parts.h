#pragma once

#include <memory>
#include <set>

#include "client/lib/buffer_table.h"
#include "client/lib/plan_store.h"
#include "gemmd/client.h"

namespace gemmd {

struct Client::Parts {
  explicit Parts(const ClientOptions& options)
      : link(std::make_shared<client::Link>(options)),
        channel(link->channel()),
        plans(*link),
        buffers(link) {}

  std::shared_ptr<client::Link> link;
  client::Channel& channel;
  client::PlanStore plans;
  client::BufferTable buffers;
  std::set<Problem> served_exactly;  // Known to need no tuning.
};

}  // namespace gemmd
