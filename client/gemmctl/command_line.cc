#include "client/gemmctl/command_line.h"

#include <CLI/CLI.hpp>
#include <map>
#include <type_traits>

#include "client/gemmctl/commands.h"
#include "client/gemmctl/figures.h"
#include "client/readers/words.h"
#include "kernels/fail.h"
#include "kernels/problem_fields.h"

namespace gemmd {
namespace {

constexpr const char* kMainFooter = R"(Examples:
  gemmctl tune models/llama --tokens 1,16,256    tune a model's shapes
  gemmctl query 16x6144x4096 --explain           see the winner and its rivals
  gemmctl cache export h100.jsonl                take the cache elsewhere

'gemmctl COMMAND --help' lists a command's flags.
GEMMD_ADDRESS names the daemon, and GEMMD_CACHE the file of a daemon that gemmctl starts.
Exit status: 0 done, 1 failed, 2 bad input or usage.)";

constexpr const char* kInputFooter = R"(An INPUT is known by its content:
  MxNxK      one problem, D[M,N] = A[M,K] * B[K,N], row-major
  a model    its folder, its config.json or a .safetensors file
  a log      of cuBLASLt, hipBLASLt, rocBLAS or PyTorch's TunableOp
  a table    with columns M, N and K; or what gemmctl prints with --csv or --json
  -          standard input)";

constexpr const char* kProblemGroup = "What MxNxK or a table leaves open";
constexpr const char* kModelGroup = "A model's set";
constexpr const char* kFilterGroup = "Rows (each must meet every condition)";

struct FieldFlag {
  const char* value;  // Null for a flag that takes none.
  const char* help;
};

const std::map<std::string_view, FieldFlag> kFieldFlags = {
    {"batch", {"N", "GEMMs in a strided batch (default 1)"}},
    {"layout", {"LAYOUT", "TN (forward; the default), NN, NT or TT"}},
    {"a_dtype", {"TYPE", "A's type, where it is not --dtype"}},
    {"b_dtype", {"TYPE", "B's type, where it is not A's"}},
    {"out_dtype", {"TYPE", "The output's type (default A's, or bf16 for FP8)"}},
    {"scale", {"MODE", "none, tensor (the default for FP8), row, mx or block"}},
    {"epilogue", {"NAME", "none, bias, bgradb or bias_bgradb"}},
    {"accumulate", {nullptr, "Beta is not 0"}},
    {"activation", {"NAME", "none, relu, gelu or gelu_tanh"}},
    {"pre_activation", {nullptr, "The values before the activation are kept"}},
    {"amax", {nullptr, "The largest magnitude is kept"}},
    {"fast_math", {nullptr, "Allow TF32 and fast FP8 accumulation"}},
    {"bias_dtype", {"TYPE", "The bias's type (default the output's)"}},
    {"bias_grad_dtype", {"TYPE", "The bias gradient's type (default the output's)"}},
    {"pre_activation_dtype", {"TYPE", "The pre-activation's type (default the output's)"}},
    {"a_alignment", {"BYTES", "What divides A's base and pitch (default that of dense rows)"}},
    {"b_alignment", {"BYTES", "The same for B"}},
    {"out_alignment", {"BYTES", "The same for the output"}}};

const std::map<std::string, RowState> kRowStates = {
    {"stale", RowState::kStale},         {"partial", RowState::kPartial},
    {"contended", RowState::kContended}, {"unverified", RowState::kUnverified},
    {"pinned", RowState::kPinned},       {"rejected", RowState::kRejected}};

const std::map<std::string, RowOrder> kRowOrders = {
    {"key", RowOrder::kKey},       {"flops", RowOrder::kFlops}, {"time", RowOrder::kTime},
    {"gain", RowOrder::kGain},     {"hits", RowOrder::kHits},   {"launches", RowOrder::kLaunches},
    {"tuned", RowOrder::kTunedAt}, {"used", RowOrder::kUsedAt}};

template <class Value>
std::string choices_in(const std::map<std::string, Value>& choices) {
  std::string names;
  for (const auto& choice : choices) {
    names += (names.empty() ? "" : ", ") + choice.first;
  }
  return names;
}

template <class Value>
Value chosen(const std::map<std::string, Value>& choices, const std::string& name) {
  const auto found = choices.find(lower_case(name));
  if (found == choices.end()) {
    reject("{} is not one of {}", excerpt(name), choices_in(choices));
  }
  return found->second;
}

int64_t positive_count(std::string_view text) {
  const int64_t count = parse_count("the value", trimmed(text));
  if (count < 1 || count > kMaxDimension) {
    reject("the value is {}, but it must be from 1 to {}", count, kMaxDimension);
  }
  return count;
}

std::vector<int64_t> token_list(const std::string& text) {
  std::vector<int64_t> tokens;
  for (const std::string_view word : split_words(text, ", ")) {
    if (word.size() == 3 && word.front() == '0') {  // The end of "4,096".
      reject("commas part the counts, so write {} without thousands marks", excerpt(text));
    }
    if (const int64_t count = positive_count(word); std::ranges::count(tokens, count) == 0) {
      tokens.push_back(count);
    }
  }
  if (tokens.empty()) {
    reject("the list is empty; write it as 1,16,256");
  }
  return tokens;
}

// Shard N is shard 0 too, so job arrays that count from 0 and from 1 both cover the set.
Shard shard_of(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == text.npos) {
    reject("{} must have the form I/N, as in 2/3", excerpt(text));
  }
  const uint64_t number = parse_count("I", text.substr(0, slash));
  const uint64_t count = parse_count("N", text.substr(slash + 1));
  if (count == 0 || number > count) {
    reject("there is no shard {} of {}", number, count);
  }
  return {(number + count - 1) % count, count};
}

// Declares one command's arguments, which fill in the request as they are parsed.
class CommandFlags {
 public:
  CommandFlags(CLI::App& parent, Request& request, const char* name, const char* help,
               ExitStatus (*command)(const Request&))
      : app_(*parent.add_subcommand(name, help)), request_(request) {
    app_.callback([&request, command] { request.command = command; });
    app_.footer("");
  }

  CLI::App& app() { return app_; }

  CLI::Option* value(const std::string& flag, const char* name, const std::string& help,
                     const std::function<void(const std::string&)>& take) {
    const auto take_named = [flag, take](const std::string& text) {
      try {
        take(text);
      } catch (const Error& error) {
        reject("{}: {}", flag, error.what());
      }
    };
    return app_.add_option_function<std::string>(flag, take_named, help)->type_name(name);
  }

  CommandFlags& flag(const char* name, bool& value, const char* help) {
    app_.add_flag(name, value, help);
    return *this;
  }

  CommandFlags& arguments(const char* name, const char* help, bool many) {
    CLI::Option* option = app_.add_option(name, request_.inputs, help)->required()->type_name("");
    if (!many) {
      option->expected(1)->allow_extra_args(false);
    }
    return *this;
  }

  CommandFlags& problem() {
    arguments("PROBLEM", "MxNxK, or a file that holds one problem", false);
    return fields();
  }

  CommandFlags& inputs() {
    Request& request = request_;
    app_.add_option("INPUT", request.inputs, "MxNxK, a file, a model's folder or -")->type_name("");
    app_.footer(kInputFooter);
    flag("--misses", request.misses, "Take the problems that programs asked for and missed");
    value("--shard", "I/N", "Take the Ith of N parts of the set, each of about the same cost",
          [&request](const auto& text) { request.shard = shard_of(text); });
    flag("--skip-broken", request.reading.skip_broken, "Count broken lines instead of stopping");
    value("--tokens", "LIST", "Token counts, as 1,16,256 (default each power of two to 16384)",
          [&request](const auto& text) { request.reading.tokens = token_list(text); })
        ->group(kModelGroup);
    value("--tp", "N", "One rank's shapes under N-way tensor parallelism",
          [&request](const auto& text) { request.reading.tensor_parallel = positive_count(text); })
        ->group(kModelGroup);
    app_.add_flag("--train", request.reading.train, "Add the input and weight gradients")
        ->group(kModelGroup);
    return fields();
  }

  CommandFlags& search() {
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

  CommandFlags& filters() {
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
    condition("--state", "STATE", "One of " + choices_in(kRowStates),
              [&filter](const auto& text) { filter.state = chosen(kRowStates, text); });
    condition("--unused-for", "TIME", "Neither used nor tuned for this long: 12h, 30d",
              [&filter](const auto& text) { filter.unused_for_s = parse_duration_s(text); });
    return *this;
  }

  CommandFlags& pages() {
    CachePage& page = request_.page;
    value("--sort", "ORDER", "One of " + choices_in(kRowOrders) + " (default key)",
          [&page](const auto& text) { page.order = chosen(kRowOrders, text); });
    flag("--reverse", page.descending, "Largest or latest first");
    value("--limit", "N", "List this many rows at most",
          [&page](const auto& text) { page.limit = positive_count(text); });
    return *this;
  }

  CommandFlags& csv() { return flag("--csv", request_.csv, "Print CSV"); }

  // Every command has these, and so has the program before the command's name.
  static void add_common(CLI::App& app, Request& request) {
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

 private:
  // An empty condition, as from an unset shell variable, must not choose every row.
  void condition(const char* flag, const char* name, const std::string& help,
                 const std::function<void(const std::string&)>& take) {
    value(flag, name, help, [&request = request_, take](const std::string& text) {
      if (text.empty()) {
        reject("the value is empty");
      }
      take(text);
      request.filtered = true;
    })->group(kFilterGroup);
  }

  CommandFlags& fields() {
    ReadOptions& reading = request_.reading;
    value("--dtype", "TYPE",
          "f32, f16, bf16 (the default), e4m3, e5m2, e4m3fnuz or e5m2fnuz;\n"
          "or a recipe: fp8, fp8_row, fp8_block, mxfp8 or upcast.\nIt replaces a model's own types",
          [&reading](const auto& text) { reading.recipe = parse_recipe(text); })
        ->group(kProblemGroup);
    const Problem problem;
    for_each_field(problem, [this](const char* name, const auto& /*field*/) { field(name); });
    return *this;
  }

  void field(const std::string& name) {
    const auto found = kFieldFlags.find(name);
    if (found == kFieldFlags.end()) {
      return;
    }
    const FieldFlag& described = found->second;
    std::string flag = "--" + name;
    std::ranges::replace(flag, '_', '-');
    const auto take = [&fields = request_.reading.fields, name](const std::string& text) {
      fields[name] = text;
    };
    const auto set = [take] { take("true"); };
    (described.value != nullptr ? value(flag, described.value, described.help, take)
                                : app_.add_flag_callback(flag, set, described.help))
        ->group(kProblemGroup);
  }

  CLI::App& app_;
  Request& request_;
};

void add_cache_commands(CLI::App& cache, Request& request) {
  CommandFlags(cache, request, "list", "List the rows of every device, or of --device",
               list_command)
      .csv()
      .pages()
      .filters();
  CommandFlags(cache, request, "export", "Write rows to a text file", export_command)
      .arguments("FILE", "Replaced only once the export is whole; - is standard output", false)
      .filters();
  CommandFlags(cache, request, "import", "Merge exported files: all of them, or none",
               import_command)
      .arguments("FILE", "From 'gemmctl cache export'; - is standard input", true);
  CommandFlags(cache, request, "prune",
               "Delete the stale rows, or those that the conditions choose", prune_command)
      .flag("--dry-run", request.dry_run, "List the rows and delete nothing")
      .flag("--all", request.all, "Choose every row that is not pinned")
      .filters();
  CommandFlags(cache, request, "check", "Verify the database, and run each winner", check_command);
  CommandFlags(cache, request, "pin", "Fix a problem's config, whatever later tunings find",
               pin_command)
      .problem()
      .app()
      .add_option("CONFIG", request.config,
                  "In quotes, as 'query --explain' prints it (default the present winner)")
      ->type_name("");
  CommandFlags(cache, request, "unpin", "Let tuning choose a problem's config again", unpin_command)
      .problem();
}

void add_commands(CLI::App& app, Request& request) {
  CommandFlags(app, request, "tune", "Tune what is not cached, and show the gains", tune_command)
      .flag("--force", request.tuning.force, "Tune again what is cached; pinned configs stay")
      .search()
      .inputs();
  CommandFlags(app, request, "shapes", "List the problems that INPUT stands for; needs no daemon",
               shapes_command)
      .csv()
      .inputs();
  CommandFlags(app, request, "query", "Show the best known config; never tunes", query_command)
      .flag("--explain", request.explain, "Show each candidate's time or reason for rejection")
      .problem();
  CommandFlags(app, request, "bench", "Time the winners again beside the vendor's default",
               bench_command)
      .search()
      .inputs();
  CommandFlags(app, request, "status", "Show the devices, libraries, queue and cache",
               status_command);
  CommandFlags(app, request, "selftest",
               "Check a device's kernels, and print a report; needs no daemon", selftest_command);
  CommandFlags(app, request, "dashboard", "Print the dashboard's address, and open it in a browser",
               dashboard_command)
      .flag("--no-open", request.no_open, "Only print the address");
  CLI::App& cache = *app.add_subcommand("cache", "list, export, import, prune, check, pin, unpin");
  add_cache_commands(cache, request);
  CommandFlags::add_common(app, request);
}

}  // namespace

std::optional<Request> parse_command_line(int argc, const char* const* argv) {
  Request request;
  CLI::App app("Finds the fastest correct kernel for each matrix product, through gemmd.",
               "gemmctl");
  app.set_version_flag("--version", "gemmctl " GEMMCTL_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  add_commands(app, request);
  app.footer(kMainFooter);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& success) {
    app.exit(success);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    reject("{}; --help shows the usage", error.what());
  }
  if (request.command == nullptr) {
    reject("name a command: {}; --help shows the usage",
           app.got_subcommand("cache")
               ? "cache list, export, import, prune, check, pin or unpin"
               : "tune, shapes, query, bench, status, selftest, dashboard or cache");
  }
  if (request.json && request.csv) {
    reject("give --json or --csv, not both");
  }
  return request;
}

}  // namespace gemmd
