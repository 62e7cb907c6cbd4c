// Takes pairs of a kind of value and a statement, and runs each with such a parameter.
const { Client } = require("pg");

const values = {
  text: "café",
  integer: 42,
  uuid: "00000000-0000-0000-0000-00000000002a",
  bytes: Buffer.from([0, 255, 97]),
  json: '{"a": "b"}',
};

async function main(pairs) {
  const client = new Client(process.env.DATABASE_URL);
  await client.connect();
  for (let i = 0; i < pairs.length; i += 2) {
    await client.query(pairs[i + 1], [values[pairs[i]]]).catch((error) => console.log(pairs[i + 1], error.message));
  }
  await client.end();
}

main(process.argv.slice(2));
