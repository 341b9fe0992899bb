#pragma once

#include <cstdint>

namespace gemmd::cpu {

// Starts the process's pool of threads, if it is not running, so that no later call has to. The
// child of a fork() starts its own when it first needs one.
void start_thread_pool();

using TaskFunction = void (*)(const void* context, int64_t task, int slot);
void run_tasks(int64_t tasks, int max_threads, TaskFunction function, const void* context);

// Calls body(task, slot) for each task, in the default floating-point environment, and returns
// when all have ended. Calls that overlap have different slots, all below max_threads. The caller
// takes part, and works alone while the pool serves another. The body must not throw.
template <class Body>
void parallel_for(int64_t tasks, int max_threads, const Body& body) {
  const TaskFunction call = [](const void* context, int64_t task, int slot) {
    (*static_cast<const Body*>(context))(task, slot);
  };
  run_tasks(tasks, max_threads, call, &body);
}

}  // namespace gemmd::cpu
