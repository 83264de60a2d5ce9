# The shop under Compose. `make-image` makes the image, with the database already created in it.
x-service: &service
  image: ${SHOP_IMAGE:-refute-example-shop}
  environment: { SHOP_BUG: "${SHOP_BUG:-none}" }

services:
  db: { <<: *service, command: /shop/database start /state }
  api: { <<: *service, command: python3 /shop/api.py }
  worker: { <<: *service, command: python3 /shop/worker.py }
  pay: { <<: *service, command: python3 /shop/provider.py }

networks:
  # The name of a stopped service is then not looked up on the internet.
  default: { internal: true }
