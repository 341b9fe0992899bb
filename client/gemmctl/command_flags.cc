#include "client/gemmctl/command_flags.h"

#include <CLI/CLI.hpp>
#include <type_traits>

#include "client/gemmctl/flag_values.h"
#include "client/readers/models/python_call.h"
#include "client/readers/problem_text.h"
#include "client/readers/words.h"
#include "kernels/core/fail.h"
#include "kernels/core/problem_fields.h"
#include "kernels/os/address.h"

namespace gemmd {
namespace {

constexpr const char* kInputFooter = R"(An INPUT is known by its content:
  MxNxK      one problem, D[M,N] = A[M,K] * B[K,N], row-major; or one as gemmd prints it,
             such as 16x6144x4096 TN bf16 bias
  a model    its folder, its config.json, a .safetensors file or its Hugging Face name
  a log      of cuBLASLt, hipBLASLt, rocBLAS or PyTorch's TunableOp
  a table    with columns M, N and K; or what gemmctl prints with --csv or --json
  -          standard input)";

constexpr const char* kProgramFooter = R"(Examples:
  gemmctl run -- python train.py --epochs 3
  gemmctl run --on-miss tune -- torchrun --nproc-per-node 8 train.py

All after -- is the program and its arguments. Input, signals and the exit status pass through.
GEMMD_RUN=MODE does the same for a PyTorch program whose Python has gemmd installed.)";

constexpr const char* kProblemGroup = "What MxNxK or a table leaves open";
constexpr const char* kModelGroup = "A model's set";
constexpr const char* kFilterGroup = "Rows (each must meet every condition)";

// What the help calls a field's value. Null for a flag that takes none.
template <class Field>
const char* value_name() {
  if constexpr (std::is_same_v<Field, bool>) {
    return nullptr;
  } else if constexpr (std::is_integral_v<Field>) {
    return "N";
  } else {
    return std::is_convertible_v<DType, Field> ? "TYPE" : "NAME";
  }
}

}  // namespace

CommandFlags::CommandFlags(CLI::App& parent, Request& request, const char* name, const char* help,
                           ExitStatus (*command)(const Request&))
    : app_(*parent.add_subcommand(name, help)), request_(request) {
  app_.callback([&request, command] { request.command = command; });
  app_.footer("");
}

CLI::Option* CommandFlags::value(const std::string& flag, const char* name, const std::string& help,
                                 const Take& take) {
  const auto take_named = [flag, take](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      reject("{}: {}", flag, error.what());
    }
  };
  return app_.add_option_function<std::string>(flag, take_named, help)->type_name(name);
}

CommandFlags& CommandFlags::flag(const char* name, bool& value, const char* help) {
  app_.add_flag(name, value, help);
  return *this;
}

CommandFlags& CommandFlags::arguments(const char* name, const char* help, bool many) {
  CLI::Option* option = app_.add_option(name, request_.inputs, help)->required()->type_name("");
  if (!many) {
    option->expected(1)->allow_extra_args(false);
  }
  return *this;
}

CommandFlags& CommandFlags::problem() {
  // It takes every argument, since only their text shows where a problem's words end.
  const auto take = [&app = app_, &request = request_](const std::vector<std::string>& words) {
    const std::vector<std::string> arguments = with_problems_joined(words);
    const size_t most = app.get_option_no_throw("CONFIG") != nullptr ? 2 : 1;
    if (arguments.size() > most) {
      reject("{} was not expected; give one problem, as in 16x6144x4096 TN bf16 bias{}",
             excerpt(arguments[most]), most == 2 ? ", and then any CONFIG in quotes" : "");
    }
    request.inputs = {arguments.front()};
    request.config = arguments.size() == 2 ? arguments.back() : "";
  };
  app_.add_option_function<std::vector<std::string>>(
          "PROBLEM", take, "MxNxK, a problem as gemmd prints it, or a file that holds one")
      ->required()
      ->type_name("");
  return fields();
}

CommandFlags& CommandFlags::inputs() {
  Request& request = request_;
  app_.add_option("INPUT", request.inputs, "MxNxK, a file, a model or -")->type_name("");
  app_.footer(kInputFooter);
  flag("--misses", request.misses, "Take the problems that programs asked for and missed");
  value("--shard", "I/N", "Take the Ith of N parts of the set, each of about the same cost",
        [&request](const auto& text) { request.shard = parse_shard(text); });
  flag("--skip-broken", request.reading.skip_broken, "Count broken lines instead of stopping");
  value("--hidden-size", "N", "The hidden size for vLLM's E=... configs; give --top-k too",
        [&request](const auto& text) { request.reading.hidden_size = parse_positive_count(text); });
  value("--tokens", "LIST", "Token counts, as 1,16,256 (default each power of two to 16384)",
        [&request](const auto& text) { request.reading.tokens = parse_tokens(text); })
      ->group(kModelGroup);
  value("--max-tokens", "N", "Cover every token count from 1 to N, as accelerate rounds them",
        [&request](const auto& text) { request.reading.max_tokens = parse_positive_count(text); })
      ->group(kModelGroup);
  value("--tp", "N", "One rank's shapes under N-way tensor parallelism",
        [&request](const auto& text) {
          request.reading.tensor_parallel = parse_positive_count(text);
        })
      ->group(kModelGroup);
  value("--ep", "N", "One rank's share of the experts under N-way expert parallelism",
        [&request](const auto& text) {
          request.reading.expert_parallel = parse_positive_count(text);
        })
      ->group(kModelGroup);
  const auto take_experts = [&request](int64_t count) { request.reading.routes = count > 0; };
  app_.add_flag_function("--experts,!--no-experts", take_experts,
                         "List experts as grouped problems (the default)")
      ->group(kModelGroup);
  app_.add_flag("--train", request.reading.train, "Add the input and weight gradients")
      ->group(kModelGroup);
  const auto take_fuse = [&request](int64_t count) { request.reading.fuses = count > 0; };
  app_.add_flag_function("--fuse,!--no-fuse", take_fuse,
                         "Add the layers as accelerate fuses them (default: in tune and bench)")
      ->group(kModelGroup);
  value("--read-with", "WAY",
        "Find its layers by: auto (the default), transformers, table, weights",
        [&request](const auto& text) { request.reading.way = parse_model_way(text); })
      ->group(kModelGroup);
  const auto take_python = [&request](const std::string& program) {
    request.reading.python = program.empty() ? kUsualPython : program;
  };
  take_python(environment_value("GEMMD_PYTHON"));
  value("--python", "PROGRAM", "The Python with transformers (default GEMMD_PYTHON, or python3)",
        take_python)
      ->group(kModelGroup);
  return fields();
}

CommandFlags& CommandFlags::search() {
  TuneRequest& tuning = request_.tuning;
  value("--only", "FAMILY", "Use one kernel family; 'gemmctl status' lists them",
        [&tuning](const auto& text) { tuning.options.only_family = text; });
  flag("--exhaustive", tuning.options.exhaustive, "Time every config, not only the best ranked");
  value("--budget", "TIME", "Stop after this long in all: 90, 90s, 10m, 2h",
        [&tuning](const auto& text) { tuning.total_budget_s = parse_duration_s(text); });
  value("--problem-budget", "TIME", "The most to spend on one problem",
        [&tuning](const auto& text) { tuning.options.budget_s = parse_duration_s(text); });
  app_.add_option("--scratch", tuning.options.scratch_bytes,
                  "The most device memory for one tuning: 512M, 8G")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
  return *this;
}

CommandFlags& CommandFlags::filters() {
  CacheFilter& filter = request_.filter;
  condition("-m", "M", "With this M",
            [&filter](const auto& text) { filter.m = parse_count("M", text); });
  condition("-n", "N", "With this N",
            [&filter](const auto& text) { filter.n = parse_count("N", text); });
  condition("-k", "K", "With this K",
            [&filter](const auto& text) { filter.k = parse_count("K", text); });
  condition("--dtype", "TYPE", "With A or B of this type",
            [&filter](const auto& text) { filter.dtype = parse_type(text); });
  condition("--layout", "LAYOUT", "In this layout",
            [&filter](const auto& text) { filter.layout = parse<Layout>(text); });
  condition("--family", "FAMILY", "Won by this kernel family",
            [&filter](const auto& text) { filter.family = text; });
  condition("--search", "TEXT", "With this in the problem, the config or the device's model",
            [&filter](const auto& text) { filter.text = text; });
  condition("--state", "STATE", "One of " + row_state_names(),
            [&filter](const auto& text) { filter.state = parse_row_state(text); });
  condition("--unused-for", "TIME", "Neither used nor tuned for this long: 12h, 30d",
            [&filter](const auto& text) { filter.unused_for_s = parse_duration_s(text); });
  return *this;
}

CommandFlags& CommandFlags::pages() {
  CachePage& page = request_.page;
  value("--sort", "ORDER", "One of " + row_order_names() + " (default key)",
        [&page](const auto& text) { page.order = parse_row_order(text); });
  flag("--reverse", page.descending, "Largest or latest first");
  value("--limit", "N", "List this many rows at most",
        [&page](const auto& text) { page.limit = parse_positive_count(text); });
  return *this;
}

CommandFlags& CommandFlags::config() {
  app_.add_option("CONFIG", request_.config,
                  "In quotes, as 'query --explain' prints it (default the present winner)")
      ->type_name("");
  return *this;
}

CommandFlags& CommandFlags::program() {
  value("--on-miss", "MODE", "For an untuned problem: adapt (the default), tune, background, never",
        [&request = request_](const auto& text) { request.on_miss = parse<OnMiss>(text); });
  app_.prefix_command();
  app_.footer(kProgramFooter);
  return *this;
}

CommandFlags& CommandFlags::csv() { return flag("--csv", request_.csv, "Print CSV"); }

void CommandFlags::add_common(CLI::App& app, Request& request) {
  app.add_flag_callback(
      "--json", [&request] { request.json = true; }, "Print JSON");
  app.add_option("--address", request.client.address, "The daemon's, instead of GEMMD_ADDRESS")
      ->type_name("unix:PATH");
  app.add_option("--device", request.client.device,
                 "cpu, cuda:N, hip:N or a UUID (default the daemon's first)")
      ->type_name("DEVICE");
  for (CLI::App* command : app.get_subcommands({})) {
    add_common(*command, request);
  }
}

// An empty condition, as from an unset shell variable, must not choose every row.
void CommandFlags::condition(const char* flag, const char* name, const std::string& help,
                             const Take& take) {
  value(flag, name, help, [&request = request_, take](const std::string& text) {
    if (text.empty()) {
      reject("the value is empty");
    }
    take(text);
    request.filtered = true;
  })->group(kFilterGroup);
}

CommandFlags& CommandFlags::fields() {
  ReadOptions& reading = request_.reading;
  value("--dtype", "TYPE",
        "f32, f16, bf16 (the default), e4m3, e5m2, e4m3fnuz or e5m2fnuz;\n"
        "or a recipe: fp8, fp8_row, fp8_block, mxfp8 or upcast.\nIt replaces a model's own types",
        [&reading](const auto& text) { reading.recipe = parse_recipe(text); })
      ->group(kProblemGroup);
  for_each_member([this]<class Field>(const std::string& name, Field Problem::*, const char* help) {
    if (name != "m" && name != "n" && name != "k") {
      field(name, value_name<Field>(), help);
    }
  });
  return *this;
}

void CommandFlags::field(const std::string& name, const char* value_name, const char* help) {
  std::string flag = "--" + name;
  std::ranges::replace(flag, '_', '-');
  const auto take = [&fields = request_.reading.fields, name](const std::string& text) {
    fields[name] = text;
  };
  const auto set = [take] { take("true"); };
  (value_name != nullptr ? value(flag, value_name, help, take)
                         : app_.add_flag_callback(flag, set, help))
      ->group(kProblemGroup);
}

}  // namespace gemmd
