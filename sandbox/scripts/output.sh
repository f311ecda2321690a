# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # it shares its variables with runner.sh
# Writes and reads a run's output in the run journal.

# berth_record_stream STREAM: copies the FIFO into segment files and deletes the oldest beyond b_max_segments.
# dd writes after each read, whereas head would buffer.
berth_record_stream() {
  exec <"$b_dir/$1" 3>&- 9>&-
  trap '' TERM
  b_stream_path=$b_dir/$1 b_offset=0 b_segment_size='' b_has_end_marker=''
  set -- 0
  while b_dd_report=$(LC_ALL=C dd bs=65536 count=32 2>&1 >>"$b_stream_path.$b_offset"); do
    # Fewer than 32 reads mean end of file. A warning can precede "WHOLE+PARTIAL records in".
    b_read_counts=${b_dd_report%% records in*}
    b_read_counts=${b_read_counts##*[!0-9+]}
    [ $((${b_read_counts%+*} + ${b_read_counts#*+})) = 32 ] || {
      [ -n "$b_segment_size" ] || berth_record_empty_stream
      exit
    }
    # A child's output after the end marker is discarded, so that it cannot evict the command's output.
    [ -z "$b_has_end_marker" ] || break
    b_segment_size=$(wc -c <"$b_stream_path.$b_offset") || break
    berth_read_state_file
    [ "$b_segment_size" -ge "$b_segment_bytes" ] || continue
    b_offset=$((b_offset + b_segment_size))
    set -- "$@" $b_offset
    [ $# -gt "$b_max_segments" ] || continue
    rm -f "$b_stream_path.$1"
    shift
  done
  # The run has ended or was deleted, or the tmpfs is full. Discard the rest, so that writers neither block nor get
  # SIGPIPE.
  exec cat
}

# Writes STREAM.silent if dd copied only the end marker. That is the common case, and berth_print_output then starts
# no process.
berth_record_empty_stream() {
  case $b_read_counts:${b_dd_report##*records out?} in
    0+1:$((${#b_end_marker} + 1))" bytes"*) berth_read_state_file ;;
    *) return ;;
  esac
  [ -z "$b_recorded_exit_code" ] || echo "$b_end_marker" >"$b_stream_path.silent"
}

# berth_print_output DIR STREAM OFFSET: prints the first retained offset at or after OFFSET, a newline, and up to two
# segments of output from that offset.
berth_print_output() {
  if read -r b_rest <"$1/$2.silent"; then printf '%s\n\000%s' "$3" "$b_rest"; else (berth_print_segments "$@"); fi
} 2>/dev/null

berth_print_segments() {
  b_first_offset='' b_next_offset=''
  for b_file in "$1/$2".[0-9]*; do
    [ -f "$b_file" ] || continue
    b_offset=${b_file##*.}
    if [ "$b_offset" -le "$3" ]; then
      [ "$b_offset" -lt "${b_first_offset:-0}" ] || b_first_offset=$b_offset
    elif [ "$b_offset" -le "${b_next_offset:-$b_offset}" ]; then
      b_next_offset=$b_offset
    fi
  done
  if [ -z "$b_first_offset" ]; then
    echo "${b_next_offset:-$3}"
    [ -z "$b_next_offset" ] || cat "$1/$2.$b_next_offset"
  else
    echo "$3"
    [ -n "$b_next_offset" ] || exec tail -c "+$(($3 - b_first_offset + 1))" "$1/$2.$b_first_offset"
    tail -c "+$(($3 - b_first_offset + 1))" "$1/$2.$b_first_offset" && cat "$1/$2.$b_next_offset"
  fi
}
