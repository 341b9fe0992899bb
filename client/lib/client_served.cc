// Buffers and served GEMMs.

#include "client/lib/client_parts.h"

namespace gemmd {
namespace {

// Writes calls with their addresses as buffers and offsets, and keeps those buffers alive.
class ListWriter {
 public:
  explicit ListWriter(client::BufferTable& table) : table_(table), attached_(table.attachment()) {}

  const std::string& token() const { return attached_->token(); }
  bool uses_device_memory() const { return uses_device_memory_; }

  void write(const Gemm& gemm, v1::Gemm& wire) {
    to_wire(gemm, wire);
    for (const Role role : kRoles) {
      if (gemm[role].data != nullptr && span_bytes(gemm, role) > 0) {
        write_operand(gemm[role], role, add_operand(wire, role));
      }
    }
  }

 private:
  struct Used {
    client::BufferTable::Buffer buffer;
    uint64_t id;
  };

  void write_operand(const Operand& operand, Role role, v1::Operand& wire) {
    const auto place = reinterpret_cast<uintptr_t>(operand.data);
    const auto& [start, used] = buffer_at(place, role);
    to_wire(operand, wire);
    wire.set_buffer(used.id);
    wire.set_offset_bytes(place - start);
  }

  const std::pair<const uintptr_t, Used>& buffer_at(uintptr_t place, Role role) {
    const auto known = used_.lower_bound(place);
    if (known != used_.end() &&
        place - known->first < known->second.buffer->allocation().size_bytes) {
      return *known;
    }
    const client::BufferTable::Buffer buffer = table_.find(reinterpret_cast<void*>(place));
    if (!buffer) {
      reject(
          "operand {} at {:#x} is in none of this client's buffers; get its memory from "
          "allocate_shared(), or pass it to share_device_memory()",
          name_of(role), place);
    }
    uses_device_memory_ |= !buffer->allocation().handle.empty();
    const auto start = reinterpret_cast<uintptr_t>(buffer->allocation().base);
    return *used_.try_emplace(start, Used{buffer, buffer->id_in(attached_)}).first;
  }

  client::BufferTable& table_;
  std::shared_ptr<client::Attachment> attached_;
  std::map<uintptr_t, Used, std::greater<>> used_;  // By start, the highest first.
  bool uses_device_memory_ = false;
};

// A list is not abandoned once sent, or its outputs could be half written when run() throws. So a
// caller who may stop waits for the tunings first, in calls that write nothing.
void tune_stoppably(client::Link& link, std::span<const Gemm> gemms, std::set<Problem>& exact,
                    const std::stop_token& stop) {
  std::set<Problem> waiting;
  for (const Gemm& gemm : gemms) {
    const Problem problem = checked(gemm).problem;
    if (const auto lock = client::lock_state(); !exact.contains(problem)) {
      waiting.insert(problem);
    }
  }
  for (const Problem& problem : waiting) {
    auto request = link.request<v1::GetPlanRequest>();
    to_wire(problem, *request.mutable_problem());
    const auto reply = link.channel().call<v1::GetPlanResponse>("GetPlan", request, {.stop = stop});
    if (const auto lock = client::lock_state(); reply.match() == v1::MATCH_EXACT) {
      exact.insert(problem);
    }
  }
}

}  // namespace

SharedBuffer Client::allocate_shared(uint64_t size_bytes) {
  return parts_->buffers.allocate(size_bytes);
}

SharedBuffer Client::share_device_memory(const void* address) {
  return parts_->buffers.share(address);
}

std::vector<Served> Client::run(std::span<const Gemm> gemms, const CallOptions& options) {
  client::Link& link = *parts_->link;
  ListWriter writer(parts_->buffers);
  google::protobuf::Arena arena;
  auto& request = *google::protobuf::Arena::CreateMessage<v1::RunRequest>(&arena);
  request.set_device(link.device_name());
  request.set_on_miss(enum_to_wire<v1::OnMiss>(options.on_miss));
  for_each_in_list(gemms.size(),
                   [&](size_t i) { writer.write(checked(gemms[i]), *request.add_gemms()); });

  const bool on_stream = writer.uses_device_memory() || options.stream != nullptr;
  if (on_stream && link.launcher()->is_capturing(options.stream)) {
    fail(ErrorCode::kUnsupported,
         "a graph cannot capture a served GEMM, which runs in another process; launch a plan");
  }
  if (options.stop.stop_possible() && options.on_miss == OnMiss::kTune) {
    tune_stoppably(link, gemms, parts_->served_exactly, options.stop);
  }
  if (on_stream) {
    link.launcher()->synchronize(options.stream);
  }
  if (options.stop.stop_requested()) {
    fail(ErrorCode::kCancelled, "the call was cancelled");
  }
  auto reply = link.channel().call<v1::RunResponse>("Run", request,
                                                    {client::Persistence::kOnce, writer.token()});
  std::vector<Served> served;
  served.reserve(gemms.size());
  for (v1::Served& wire : *reply.mutable_served()) {
    served.push_back({enum_from_wire("match", wire.match(), Match::kDefault),
                      std::move(*wire.mutable_config()), std::move(*wire.mutable_note())});
  }
  return served;
}

Served Client::run(const Gemm& gemm, const CallOptions& options) {
  return run(std::span(&gemm, 1), options).at(0);
}

}  // namespace gemmd
