CREATE TABLE stock (
    sku text PRIMARY KEY,
    price integer NOT NULL,
    delivered integer NOT NULL,
    -- No CHECK keeps this above zero: that is a claim to test.
    available integer NOT NULL
);

CREATE TABLE orders (
    ref bigint PRIMARY KEY,
    sku text NOT NULL,
    quantity integer NOT NULL,
    card text NOT NULL,
    -- sold-out; or pending, then declined or paid; and after a cancellation refunding, then refunded.
    state text NOT NULL
);

CREATE TABLE outbox (
    id bigserial PRIMARY KEY,
    ref bigint NOT NULL,
    action text NOT NULL,
    attempts integer NOT NULL DEFAULT 0
);

-- Teapots sell out in the first seconds of a trial.
INSERT INTO stock VALUES ('tea', 4, 1000000, 1000000), ('teapot', 30, 20, 20);

-- Recovery syncs every file, and two thirds of them are the templates'.
UPDATE pg_database SET datistemplate = false;

DROP DATABASE template0;

DROP DATABASE template1;
