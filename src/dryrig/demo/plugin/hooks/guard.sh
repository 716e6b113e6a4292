# Blocks any command that names protected.txt. Exit status 2 blocks, and stderr tells the model why.
case $(cat) in
  *protected.txt*)
    echo "protected.txt is off limits" >&2
    exit 2
    ;;
esac
