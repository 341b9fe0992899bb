#include "client/lib/link.h"

#include <algorithm>
#include <cstdlib>

#include "client/lib/daemon_start.h"
#include "kernels/devices.h"

namespace gemmd::client {

std::string Link::device_name() {
  if (const auto lock = lock_state(); name_) {
    return *name_;
  }
  std::string name = valid_utf8(resolve_device());
  const auto lock = lock_state();
  name_ = name;
  return name;
}

std::string Link::resolve_device() {
  if (given_.find(':') != std::string::npos) {
    return uuid_of(given_);
  }
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (given_.empty() && std::ranges::any_of(kDeviceMasks, is_set)) {
    // The daemon's first may be a GPU that this process has been told to leave alone.
    const auto status = channel_.call<v1::DaemonStatus>("Status", v1::Empty());
    for (const std::string& uuid : visible_devices()) {
      for (const v1::DeviceStatus& served : status.devices()) {
        if (served.info().uuid() == uuid) {
          return uuid;
        }
      }
    }
  }
  return given_;
}

std::vector<std::string> Link::other_devices() {
  return given_.empty() && !device_name().empty() ? visible_devices() : std::vector<std::string>();
}

DeviceInfo Link::describe_device() {
  return from_wire(channel_.call<v1::DeviceInfo>("GetDevice", request<v1::GetDeviceRequest>()));
}

std::shared_ptr<Launcher> Link::launcher() {
  if (const auto lock = lock_state(); launcher_) {
    return launcher_;
  }
  const std::string uuid = describe_device().uuid;
  const std::shared_ptr<Launcher> opened = open_launcher(uuid);
  const auto lock = lock_state();
  if (!launcher_) {
    launcher_ = opened;
    name_ = uuid;  // The next daemon may have another first device.
  }
  return launcher_;
}

}  // namespace gemmd::client
