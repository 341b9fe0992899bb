#include "tests/gemmctl/session.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace gemmd {
namespace {

template <class Condition>
void wait_until(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("waited two minutes in vain");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace

pid_t Session::spawn(const std::string& command) const {
  const std::string programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string script = R"(cd "$1" && export PATH="$2:$PATH" GEMMD_ADDRESS="unix:$1/socket" )"
                             R"(GEMMD_CACHE="$1/cache.db" && exec )" +
                             command;
  const pid_t child = fork();
  if (child < 0) {
    throw std::runtime_error("cannot start " + command);
  }
  if (child == 0) {
    execl("/bin/sh", "sh", "-c", script.c_str(), "sh", folder.path().c_str(), programs.c_str(),
          nullptr);
    _exit(127);
  }
  return child;
}

void Session::start_daemon() {
  daemon_ = spawn("gemmd --device cpu >daemon.log 2>&1");
  // A client starts no daemon of its own at an address that is given as a flag.
  wait_until([this] { return run("status --address \"$GEMMD_ADDRESS\"").status == 0; });
}

void Session::stop_daemon() {
  if (daemon_ != 0) {
    kill(daemon_, SIGTERM);
    waitpid(daemon_, nullptr, 0);
    daemon_ = 0;
  }
}

pid_t Session::start(const std::string& arguments) {
  folder.write("err", "");
  return spawn("gemmctl </dev/null >out 2>err " + arguments);
}

Finished Session::wait_for(pid_t gemmctl) {
  int status = 0;
  waitpid(gemmctl, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), folder.read("out"),
          folder.read("err")};
}

JsonValue Session::json(const std::string& arguments) {
  const Finished finished = run(arguments + " --json");
  EXPECT_EQ(finished.status, 0) << arguments << ": " << finished.err;
  return JsonValue::parse(finished.out);
}

void Session::await(const std::string& file, const std::string& text) const {
  wait_until([&] { return folder.read(file).find(text) != std::string::npos; });
}

std::vector<std::string> each(const JsonValue& array, const std::string& key) {
  std::vector<std::string> values;
  for (const JsonValue& item : array.items()) {
    values.push_back((item.has(key) ? item : item["problem"])[key].text());
  }
  return values;
}

}  // namespace gemmd
