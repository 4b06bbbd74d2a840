#compdef purlin
_purlin() {
  local -a found=(${(f)"$(COMP_LINE="${words[1,CURRENT]}" command purlin)"})
  (( $#found )) || { compset -P '-*='; _files; return; }
  compadd -S '' -- ${(M)found:#*=}
  compadd -- ${found:#*=}
}
if [[ ${funcstack[1]-} == _purlin ]]; then
  _purlin
else
  (( $+functions[compdef] )) || { autoload -U compinit && compinit; }
  compdef _purlin purlin
fi
