# docs/development.md describes these targets and their settings.

.PHONY: demo test soak bench lint dist servers

demo:
	@scripts/demo

test:
	@scripts/test

soak:
	@HEADROOM_SOAK=1 scripts/test

bench:
	@scripts/with-servers go run ./bench $(ARGS)

lint:
	@scripts/lint

dist:
	@scripts/dist

servers:
	@scripts/with-servers
