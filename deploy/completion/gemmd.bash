# shellcheck shell=bash
# Completion for gemmd and gemmctl. Commands and flags are read from --help, so they are always
# those of the program that is installed.

# Prints a line for each command or flag that a help text lists: its name, then its value's name.
_gemmd_entries() {
  awk '
    /^[^ ]/ { section = $0 }
    section ~ /^Subcommands:/ && /^  [a-z]/ { print $1 }
    /^  --?[a-z]/ {
      value = substr($0, length($1) + 3, 2) ~ /^ [^ ]/ ? $2 : ""
      gsub(/[{][a-z]*[}]/, "", $1) # What a flag such as --no-fuse sets is no part of its name.
      for (i = split($1, names, ","); i > 0; --i) print names[i], value
    }'
}

# Prints the choices for a flag, given the flag and its value's name.
_gemmd_choices() {
  local types="f32 f16 bf16 e4m3 e5m2 e4m3fnuz e5m2fnuz"
  case "$1 $2" in
    "--dtype TYPE") echo "$types $3" ;;
    "--b-dtype TYPE") echo "$types int8 int4 e2m1" ;;
    *" TYPE") echo "$types" ;;
    "--layout "*) echo TN NN NT TT ;;
    "--scale "*) echo none tensor row mx block ;;
    "--quantize-a "*) echo none row block ;;
    "--grouping "*) echo none rows sums dispatch combine ;;
    "--epilogue "*) echo none bias bgradb bias_bgradb ;;
    "--activation "*) echo none relu gelu gelu_tanh silu swiglu_oai ;;
    "--on-miss "*) echo adapt tune background never ;;
    "--read-with "*) echo auto table transformers weights ;;
    "--state "*) echo contended partial pinned rejected stale unverified ;;
    "--sort "*) echo flops gain hits key launches time tuned used ;;
  esac
}

_gemmd_offer() {
  local word
  for word in $1; do
    if [[ $word == "$2"* ]]; then
      COMPREPLY+=("$word")
    fi
  done
}

# Completes the program that starts at this word, by its own rules if bash-completion is loaded.
_gemmd_program() {
  if declare -F _command_offset >/dev/null; then
    _command_offset "$1"
  elif ((COMP_CWORD == $1)); then
    mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
  fi
}

# With no reply, the shell completes file names.
_gemmd() {
  local command=("${COMP_WORDS[0]/#\~/$HOME}") current=${COMP_WORDS[COMP_CWORD]}
  local entries word name value flag="" wanted="" names="" recipes="" place=1
  COMPREPLY=()
  entries=$("${command[@]}" --help 2>/dev/null | _gemmd_entries)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    ((++place))
    if [[ $word == -- && ${command[1]-} == run ]]; then
      _gemmd_program "$place"
      return
    fi
    if [[ -n $wanted ]]; then
      [[ $word == = ]] || wanted=""
      continue
    fi
    while read -r name value; do
      if [[ $name == "$word" && $word == -* ]]; then
        flag=$name wanted=$value
      elif [[ $name == "$word" ]]; then
        command+=("$name")
        entries=$("${command[@]}" --help 2>/dev/null | _gemmd_entries)
      fi
    done <<<"$entries"
  done

  if [[ -n $wanted ]]; then
    # Where --dtype describes problems, and does not choose rows, it also takes a recipe.
    [[ $entries == *--a-dtype* ]] && recipes="fp8 fp8_row fp8_block mxfp8 upcast"
    _gemmd_offer "$(_gemmd_choices "$flag" "$wanted" "$recipes")" "${current#=}"
    return
  fi
  while read -r name value; do
    if [[ $current == -* || $name != -* ]]; then
      names+=" $name"
    fi
  done <<<"$entries"
  _gemmd_offer "$names" "$current"
}

complete -o default -F _gemmd gemmd gemmctl
