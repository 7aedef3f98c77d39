# Sourced by the other scripts. Sets envs and setup, and enters the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

envs=${HEADROOM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/headroom}/envs
conda=$(type -P micromamba || type -P mamba || type -P conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")

die() {
	echo "$*" >&2
	exit 1
}

native_setup() {
	if [[ -n $conda ]]; then
		echo conda
	elif type -P apt-get >/dev/null; then
		echo debian
	else
		die "This needs a running Docker engine, micromamba, mamba or conda, or Debian's apt-get."
	fi
}

# A script that cannot run in Docker sets native_only first.
if [[ -n ${HEADROOM_SETUP:-} ]]; then
	setup=$HEADROOM_SETUP
elif [[ -z ${native_only:-} ]] && docker compose version &>/dev/null && docker info &>/dev/null; then
	setup=docker
else
	setup=$(native_setup)
fi
[[ $setup == docker && -n ${native_only:-} ]] && setup=$(native_setup)

case $setup in
docker | conda) ;;
debian) export HEADROOM_PAIR=oldest ;;
*) die "HEADROOM_SETUP is '$setup'; it must be docker, conda or debian." ;;
esac
export HEADROOM_SETUP=$setup

# The environments that the shared servers and the tests' workers come from.
if [[ $setup == debian ]]; then
	test_envs=(rabbitmq-3.10 celery-5.2 redis)
else
	test_envs=(rabbitmq-4.2 rabbitmq-3.10 celery-5.6 celery-5.5 celery-5.4 celery-5.2 redis seaweedfs)
fi

# provision_during "ENVIRONMENT..." COMMAND... runs the command while the
# environments download. It is a pipeline so that Ctrl-C reaches both.
provision_during() {
	scripts/provision $1 >&2 | "${@:2}"
}
