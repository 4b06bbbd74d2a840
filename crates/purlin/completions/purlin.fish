complete -c purlin -a '(env COMP_LINE=(commandline -cp) purlin)'
