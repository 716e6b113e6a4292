case $(cat) in
  *"git push --force"* | *"git push -f"*)
    echo "no force pushes" >&2
    exit 2
    ;;
esac
