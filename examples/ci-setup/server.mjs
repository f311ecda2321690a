import { createServer } from "node:http";

createServer((_, response) => response.end(`build ${process.env.BUILD_ID}\n`)).listen(3000);
