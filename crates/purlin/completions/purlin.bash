_purlin() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    COMPREPLY+=("$word")
  done < <(COMP_LINE=${COMP_LINE:0:COMP_POINT} command purlin)
  # A flag's value follows without a space, which bash 3.2 cannot be told.
  [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null
}
complete -o default -F _purlin purlin
